"""From messages and cards to rows, and back to the cameras with what is missing."""
