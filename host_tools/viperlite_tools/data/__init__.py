"""Users' files: inputs and labels to read, and results to write."""
