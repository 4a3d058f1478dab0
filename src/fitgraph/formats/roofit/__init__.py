"""RooFit's objects as an HS3 document, from which the HS3 reader builds the model."""
