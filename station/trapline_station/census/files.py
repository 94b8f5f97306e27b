"""A census as the input of MARK and of secr. Animals and cameras go by number, with a key."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from trapline_edge.errors import TraplineError
from trapline_edge.times import zoned
from trapline_labels.tables import write_table
from trapline_station.census.sightings import Occasion, Sighting
from trapline_station.census.tally import Group
from trapline_station.exports.context import package, text_file
from trapline_station.records.deployments import Deployment

_METRES_A_DEGREE = 111_195


def write_files(
    output: Path,
    groups: Sequence[Group],
    occasions: Sequence[Occasion],
    deployments: Sequence[Deployment] | None,
) -> None:
    """A folder for each group. secr's files need `deployments`."""
    with package(output) as root:
        for number, group in enumerate(groups, 1):
            (folder := root / f"{number}-{re.sub(r'[^a-z0-9]+', '-', group.title)[:60]}").mkdir()
            histories = group.histories()
            with text_file(folder / "individuals.csv", "utf-8-sig") as file:
                write_table(file, ("number", "individual"), enumerate(histories, 1))
            rows = (
                (f"/* {animal} */", "".join("01"[n in seen] for n in range(len(occasions))), "1;")
                for animal, seen in enumerate(histories.values(), 1)
            )
            _write(folder / "mark.inp", rows)
            if deployments:
                _write_secr(folder, group, occasions, deployments)


def _write_secr(
    folder: Path, group: Group, occasions: Sequence[Occasion], deployments: Sequence[Deployment]
) -> None:
    used = [each for each in deployments if any(_days(each, one) for one in occasions)]
    places = list(dict.fromkeys((each.latitude, each.longitude) for each in used))
    animals = {name: number for number, name in enumerate(group.histories(), 1)}
    captures = {
        (1, animals[str(seen.individual)], occasion + 1, places.index(_place(seen, used)) + 1)
        for occasion, seen in group.captures
    }
    _write(folder / "captures.txt", [("# session", "animal occasion detector"), *sorted(captures)])
    at = [[each for each in used if (each.latitude, each.longitude) == place] for place in places]
    usage = [[round(sum(_days(d, one) for d in there), 4) for one in occasions] for there in at]
    traps = [(n, *_metres(place, places[0]), *usage[n - 1]) for n, place in enumerate(places, 1)]
    _write(folder / "traps.txt", [("# detector", "x y, then camera-days on each occasion"), *traps])
    _write(folder / "usage.txt", usage)
    with text_file(folder / "detectors.csv", "utf-8-sig") as file:
        rows = ((n, each.camera, each.place) for n, there in enumerate(at, 1) for each in there)
        write_table(file, ("number", "camera", "place"), rows)


def _place(seen: Sighting, deployments: Sequence[Deployment]) -> tuple[float, float]:
    for each in deployments:
        moment = seen.time and zoned(seen.time, each.time_zone)
        if each.camera == seen.camera and moment and each.covers(int(moment.timestamp())):
            return each.latitude, each.longitude
    where = f"no deployment of {seen.camera!r} covers it" if seen.camera else "it has no camera"
    raise TraplineError(f"secr needs a place for {seen.individual!r} at {seen.time}, and {where}")


def _days(deployment: Deployment, occasion: Occasion) -> float:
    start, end = (zoned(each, deployment.time_zone).timestamp() for each in occasion.span)
    return max(0, min(end, deployment.end or time.time()) - max(start, deployment.start)) / 86400


def _metres(place: tuple[float, float], origin: tuple[float, float]) -> tuple[int, int]:
    """East and north of the first detector, so that the files do not give away where it is."""
    east = ((place[1] - origin[1] + 180) % 360 - 180) * math.cos(math.radians(origin[0]))
    return round(east * _METRES_A_DEGREE), round((place[0] - origin[0]) * _METRES_A_DEGREE)


def _write(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows), "ascii")
