"""Values as the journal's rows hold them."""

import json
from collections.abc import Callable
from dataclasses import replace

from pydantic import TypeAdapter

from trapline_edge.values import Event, Finding, Portrait

EVENT = TypeAdapter(Event)
FINDING = TypeAdapter(Finding)
_PORTRAIT = TypeAdapter(Portrait)


def write_portrait(portrait: Portrait) -> str:
    # A path need not be valid Unicode, and only the json module can escape one that is not.
    return _PORTRAIT.dump_json(_with_paths(portrait, json.dumps), exclude_defaults=True).decode()


def read_portrait(text: str) -> Portrait:
    return _with_paths(_PORTRAIT.validate_json(text), json.loads)


def _with_paths(portrait: Portrait, change: Callable[[str], str]) -> Portrait:
    studies = tuple(_with_paths(each, change) for each in portrait.studies)
    return replace(portrait, path=change(portrait.path), studies=studies)
