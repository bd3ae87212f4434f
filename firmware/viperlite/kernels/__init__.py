"""One loop per file. The host expands and compiles those that a model uses."""
