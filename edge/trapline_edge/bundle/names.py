"""The names that every bundle uses, and the one that ships. Quick to import."""

from pathlib import Path

MANIFEST = "manifest.json"
INPUT = "image"
BOXES = "boxes"
SCORES = "scores"

STARTER = Path(__file__).parent.parent / "starter"
