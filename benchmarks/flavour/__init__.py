"""The fits of the three flavour-physics examples in each tool."""
