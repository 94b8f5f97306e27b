"""The stages, and tracking across a burst into an event."""
