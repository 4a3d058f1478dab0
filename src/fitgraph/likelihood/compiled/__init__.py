"""A loss and its derivatives as machine code."""
