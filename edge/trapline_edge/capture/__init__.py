"""Folders of pictures, turned into frames and bursts."""
