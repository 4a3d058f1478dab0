"""The distribution of one variable in a selection of events, as a fitted density predicts it."""
