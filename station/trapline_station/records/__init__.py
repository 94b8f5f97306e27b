"""What the station knows, and the changes that people make to it."""
