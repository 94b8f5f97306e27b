"""All that runs on the camera."""

import os

# ONNX Runtime would otherwise report on its use to its makers, over a link that someone pays for.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
