"""Folders, videos and live cameras, turned into frames."""
