"""What a run leaves for people and other tools to read."""
