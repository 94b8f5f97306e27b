"""The camera left alone: it works, sleeps and mends itself until it is stopped."""
