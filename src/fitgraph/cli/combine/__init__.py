"""`fitgraph combine`: Combine's flags and files, on top of the public functions."""
