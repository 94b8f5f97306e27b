"""Telling people, without repeats or floods."""
