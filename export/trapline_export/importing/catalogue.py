"""The models that can be fetched by name, and where their makers keep them."""

from dataclasses import dataclass

MEGADETECTOR_CLASSES = ("animal", "person", "vehicle")
ZENODO_RECORD = "https://zenodo.org/api/records/22018132"

_RELEASES = "https://github.com/agentmorris/MegaDetector/releases/download"
_MORRIS = "Dan Morris and the MegaDetector contributors"
_MICROSOFT = "Microsoft AI for Good Lab"


@dataclass(frozen=True)
class Entry:
    title: str
    authors: str
    licence: str
    threshold: float
    url: str | None = None
    """Of a pickle. An entry without one is ONNX, under its title in `ZENODO_RECORD`."""
    md5: str | None = None
    """As the makers publish it. Only a pickle that matches is ever opened."""
    side: int | None = None
    labels: tuple[str, ...] | None = MEGADETECTOR_CLASSES


def _megadetector(version: str, release: str, md5: str, side: int, threshold: float = 0.2) -> Entry:
    # A graph that is exported through Ultralytics' code is bound by that code's licence.
    licence = "AGPL-3.0" if version.endswith(("larch", "sorrel")) else "GPL-3.0"
    url = f"{_RELEASES}/{release}/md_{version}.pt"
    return Entry(f"MegaDetector {version}", _MORRIS, licence, threshold, url, md5, side)


CATALOGUE = {
    "mdv5a": _megadetector("v5a.0.1", "v5.0", "60f8e7ec1308554df258ed1f4040bc4f", 1280),
    "mdv5b": _megadetector("v5b.0.1", "v5.0", "f17ed6fedfac2e403606a08c89984905", 1280),
    "mdv1000-redwood": _megadetector(
        "v1000.0.0-redwood", "v1000.0", "74474b3aec9cf1a990da38b37ddf9197", 1280, 0.3
    ),
    "mdv1000-larch": _megadetector(
        "v1000.0.0-larch", "v1000.0", "cab94ebd190c2278e12fb70ffd548b6d", 640
    ),
    "mdv1000-sorrel": _megadetector(
        "v1000.0.0-sorrel", "v1000.0", "4339a2c8af7a381f18ded7ac2a4df03e", 960
    ),
    "mdv1000-spruce": _megadetector(
        "v1000.0.0-spruce", "v1000.0", "1c9d1d2b3ba54931881471fdd508e6f2", 640
    ),
    "mdv6-yolov10-c": Entry("MDV6-yolov10-c", _MICROSOFT, "AGPL-3.0", 0.2),
    "mdv6-apa-rtdetr-c": Entry("MDV6-apa-rtdetr-c", _MICROSOFT, "Apache-2.0", 0.3, side=640),
    "speciesnet": Entry("SpeciesNet-Crop", "Google", "Apache-2.0", 0.7, labels=None),
}
# The first release of v5a, which most users already have, by the hash that its makers give.
KNOWN_PICKLES = {entry.md5: entry for entry in CATALOGUE.values() if entry.md5} | {
    "ec1d7603ec8cf642d6e0cd008ba2be8c": CATALOGUE["mdv5a"],
    "bc235e73f53c5c95e66ea0d1b2cbf542": CATALOGUE["mdv5b"],
}
