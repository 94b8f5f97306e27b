"""One reader for each way that ecologists keep labels."""
