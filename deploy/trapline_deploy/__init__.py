"""A fleet: its inventory, keys, server, releases and rollouts."""
