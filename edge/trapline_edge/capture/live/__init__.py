"""Cameras that stream, and the triggers that decide which frames to keep."""
