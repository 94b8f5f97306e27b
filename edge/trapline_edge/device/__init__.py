"""The board that the camera runs on."""
