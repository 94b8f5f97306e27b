"""From a localizer's thousands of candidates to one box per object."""

import numpy as np

from trapline_edge.geometry import areas, intersections, overlaps
from trapline_edge.values import Floats

_SAME_OBJECT_OVERLAP = 0.5
_NESTED = 0.85
_ECHO_OF_SAME_KIND, _ECHO_OF_OTHER_KIND = 0.75, 0.5


def suppress(corners: Floats, scores: Floats, cut: float) -> tuple[Floats, Floats]:
    """Non-maximum suppression across kinds, surest first, with no cap on the count.

    What is kept above any cut does not depend on the cut.
    """
    confidence, kinds, sizes = scores.max(axis=1), scores.argmax(axis=1), areas(corners)
    order = np.flatnonzero((confidence >= cut) & (sizes > 0))
    order = order[np.argsort(-confidence[order], kind="stable")]
    kept = []
    while order.size:
        best, order = order[:1], order[1:]
        kept.append(best[0])
        rivals = corners[order]
        same = overlaps(corners[best], rivals)[0] > _SAME_OBJECT_OVERLAP
        # A weaker box in or around a sure one is the same animal again. A sure one is its young.
        shared = intersections(corners[best], rivals)[0]
        nested = shared > _NESTED * np.minimum(sizes[order], sizes[best])
        echo = np.where(kinds[order] == kinds[best], _ECHO_OF_SAME_KIND, _ECHO_OF_OTHER_KIND)
        order = order[~(same | (nested & (confidence[order] < echo * confidence[best])))]
    return corners[kept], scores[kept]
