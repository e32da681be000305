"""One file for each data set, with its `SPEC`."""
