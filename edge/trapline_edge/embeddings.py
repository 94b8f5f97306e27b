"""An embedding as it is stored and sent. It names its embedder, so no two spaces are ever mixed."""

from dataclasses import dataclass

import numpy as np

from trapline_edge.values import Floats

_HEADER = 3
_LEVELS = 255


@dataclass(frozen=True, eq=False)
class Embedding:
    space: int
    """Sixteen bits that stand for the embedder's weights, in whatever form they were exported."""
    threshold: float
    """The cosine that 1% of different animals reach, or 1 where nobody has measured it."""
    values: Floats

    @property
    def kind(self) -> tuple[int, int]:
        """Only those of one kind can be compared."""
        return self.space, len(self.values)

    @property
    def is_calibrated(self) -> bool:
        return self.threshold < 1

    def packed(self) -> bytes:
        levels = np.rint(self.values * 127 / max(float(np.abs(self.values).max()), 1e-9))
        header = self.space.to_bytes(2, "big") + bytes([round(self.threshold * _LEVELS)])
        return header + bytes(levels.astype(np.int8))

    @classmethod
    def unpacked(cls, content: bytes) -> "Embedding | None":
        """Of length 1; or None, if it has no direction."""
        values = np.frombuffer(content[_HEADER:], np.int8).astype(np.float32)
        if not (length := np.linalg.norm(values)):
            return None
        return cls(int.from_bytes(content[:2], "big"), content[2] / _LEVELS, values / length)
