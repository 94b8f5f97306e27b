"""What kind of source a location names."""

import re

_LIVE = re.compile(r"rtsps?://|csi://|gst:|/dev/(video\d|v4l/)", re.IGNORECASE)


def is_live(location: str) -> bool:
    return bool(_LIVE.match(location))


def without_secrets(text: str) -> str:
    """IP cameras take their login in the URL, and it must reach no log."""
    text = re.sub(r"(?<=:/)(/?)\S*@", r"\1", text)
    return re.sub(r"(?i)\b((?:user-)?pw|pwd|pass\w*|token)=[^\s&]+", r"\1=…", text)
