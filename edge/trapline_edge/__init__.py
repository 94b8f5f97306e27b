"""All that runs on the camera."""
