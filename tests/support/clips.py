"""A composed video, of something that no localizer knows."""

import cv2
import numpy as np

from trapline_edge.values import Box


def crossing(path):
    """A chequered square crosses, and is hidden in frames 6 to 8. Also its box in each other."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, (640, 480))
    coat = (
        np.random.default_rng(0).integers(90, 140, (4, 4, 1), np.uint8).repeat(16, 0).repeat(16, 1)
    )
    boxes = {}
    for frame in range(15):
        pixels, x = np.full((480, 640, 3), 110, np.uint8), 64 + 24 * frame
        if not 6 <= frame <= 8:
            pixels[192:256, x : x + 64] = coat
            boxes[frame] = Box(x / 640, 0.4, 0.1, 64 / 480)
        writer.write(pixels)
    writer.release()
    return path, boxes
