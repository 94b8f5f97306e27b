"""Fitting messages to the largest payload that a link carries."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Backlog, Naming, Part, Report
from trapline_edge.telemetry.wire.fields import WireError

_PART_HEADER = 9


def split(payload: bytes, largest: int) -> list[bytes]:
    """The payload itself if it fits, and otherwise its parts."""
    if len(payload) <= largest:
        return [payload]
    room = largest - _PART_HEADER
    pieces = [payload[start : start + room] for start in range(0, len(payload), room)]
    checksum = zlib.crc32(payload)
    return [wire.encode(Part(checksum, i, len(pieces), data)) for i, data in enumerate(pieces)]


def join(last: Part, pieces: Mapping[int, bytes]) -> bytes | None:
    """The whole message, once `pieces` has the data of every index."""
    if any(index not in pieces for index in range(last.count)):
        return None
    payload = b"".join(pieces[index] for index in range(last.count))
    if zlib.crc32(payload) != last.checksum:
        raise WireError("its parts do not match their checksum")
    return payload


def batched(reports: Sequence[Report], largest: int) -> Iterator[tuple[bytes, list[Report]]]:
    """Payloads with as many events as fit, in order, each with the events that it holds."""
    group: list[Report] = []
    size = 1
    for report in reports:
        added = len(wire.encode(report)) - 1
        if group and size + added > largest:
            yield _payload(group), group
            group, size = [], 1
        group.append(report)
        size += added
    if group:
        yield _payload(group), group


def _payload(group: list[Report]) -> bytes:
    return wire.encode(Backlog(tuple(group)) if len(group) > 1 else group[0])


def shortened(naming: Naming, largest: int) -> bytes:
    """A name is retained, so it cannot go in parts: it gives up its Latin, and then its end."""
    while len(payload := wire.encode(naming)) > largest:
        name = naming.name
        change = {"scientific_name": ""} if name.scientific_name else {"name": name.name[:-1]}
        naming = replace(naming, name=name.model_copy(update=change))
    return payload
