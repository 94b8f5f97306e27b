"""Trained models, turned into bundles."""
