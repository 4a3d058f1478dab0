"""The numbers that a plot of a term shows. A fit imports none of this."""
