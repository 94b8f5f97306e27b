"""The recipe that makes the starter bundle."""
