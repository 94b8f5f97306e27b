"""Values as the journal's rows hold them."""

import json
from dataclasses import replace

from pydantic import TypeAdapter

from trapline_edge.values import Event, Finding, Portrait

EVENT = TypeAdapter(Event)
FINDING = TypeAdapter(Finding)
_PORTRAIT = TypeAdapter(Portrait)


def write_portrait(portrait: Portrait) -> str:
    # A path need not be valid Unicode, and only the json module can escape one that is not.
    return _PORTRAIT.dump_json(replace(portrait, path=json.dumps(portrait.path))).decode()


def read_portrait(text: str) -> Portrait:
    portrait = _PORTRAIT.validate_json(text)
    return replace(portrait, path=json.loads(portrait.path))
