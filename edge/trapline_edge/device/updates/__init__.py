"""Signed releases: fetching one, trying it, and going back if it fails."""
