"""Where the real frames are, on machines that have them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("TRAPLINE_DATA", Path(__file__).parents[3] / "shared/data"))
