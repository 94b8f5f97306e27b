"""The bundle: all that passes from workstation to camera."""
