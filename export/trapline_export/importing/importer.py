"""From a name or a file to a bundle."""

import ast
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from pydantic import ValidationError

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.bundle.manifest import Stages
from trapline_edge.errors import TraplineError, explain
from trapline_edge.files import digest_of
from trapline_edge.geometry import Size
from trapline_export.card import derived_card
from trapline_export.importing.catalogue import CATALOGUE, KNOWN_PICKLES, Entry
from trapline_export.importing.download import fetch
from trapline_export.importing.labels import labels_in_order, read_labels
from trapline_export.importing.source import NORMALISATIONS, Request, Source
from trapline_export.importing.wrapping import rectangles, wrap
from trapline_export.importing.yolo_environment import convert
from trapline_export.writer import StageDraft, check_replaceable, write_bundle

_LARGEST_GRAPH = 2**31
"""Protocol buffers hold no more."""


def import_model(
    request: Request, output: Path, base: Path | None = None, without: Collection[str] = ()
) -> Bundle:
    check_replaceable(output)
    bundle = open_bundle(base)
    present = bundle.manifest.stages.present()
    if strangers := sorted(set(without) - {*present, *Stages.model_fields}):
        raise TraplineError(f"the base has no {strangers[0]}; it has {', '.join(present)}")
    try:
        source = _with_choices(_source(request), request)
        wrapped = wrap(source, request.stage)
        imported = wrapped.stage.draft({"cpu": "fp32"})
        dropped = {*without, wrapped.name}
        if dropped & (pair := {"parts", "assigner"}):
            dropped |= pair
        if wrapped.name == "localizer" and not base:
            dropped.add("wic")  # the starter's gate would discard what a better model can find
        kept = [name for name in present if name not in dropped]
        drafts = {name: StageDraft.of(bundle, name) for name in kept} | {wrapped.name: imported}
        story = f"Its {wrapped.name} was imported unchanged, and is not calibrated on your frames."
        card = derived_card(source.title, story, drafts, bundle if kept else None)
        return write_bundle(
            output, source.title, drafts, wrapped.taxa or bundle.manifest.taxa, card
        )
    except ValidationError as error:
        raise TraplineError(f"cannot import {request.model}: {explain(error)}") from error
    except TraplineError as error:
        raise TraplineError(f"cannot import {request.model}: {error}") from error


def _source(request: Request) -> Source:
    labels = read_labels(request.labels) if request.labels else None
    scheme, _, name = request.model.partition(":")
    if request.weights and scheme not in ("timm", "torchvision"):
        raise TraplineError("--weights is for timm: and torchvision: models")
    if scheme in ("timm", "hf", "torchvision"):
        from trapline_export.importing import frameworks

        readers = {
            "timm": frameworks.from_timm,
            "hf": frameworks.from_hugging_face,
            "torchvision": frameworks.from_torchvision,
        }
        return readers[scheme](name, request, labels)
    if entry := CATALOGUE.get(request.model.lower()):
        path = fetch(entry)
        if not labels and not entry.labels:
            labels = read_labels(str(path.with_name("labels.txt")))
        return _from_file(path, request, labels, entry)
    if not Path(request.model).is_file():
        raise TraplineError(f"it is neither a file nor one of {', '.join(CATALOGUE)}")
    return _from_file(Path(request.model), request, labels, None)


def _from_file(
    path: Path, request: Request, labels: Sequence[str] | None, entry: Entry | None
) -> Source:
    if path.stat().st_size >= _LARGEST_GRAPH:
        raise TraplineError("it is larger than the 2 GB that an ONNX graph can be")
    size = request.parsed_size()
    if path.suffix.lower() == ".onnx":
        graph = _read_onnx(path)
    elif path.suffix.lower() == ".pt":
        entry = entry or KNOWN_PICKLES.get(digest_of(path, "md5"))
        if not entry and not request.trust_pickle:
            raise TraplineError(
                "a .pt file is a pickle, and opening one runs whatever code it holds. Export it to "
                "ONNX where it was trained, or give --trust-pickle if you made it yourself"
            )
        with tempfile.TemporaryDirectory() as folder:
            convert(path, Path(folder, "model.onnx"), entry.side if entry else None)
            graph = _read_onnx(Path(folder, "model.onnx"))
    else:
        raise TraplineError(
            "only .onnx and YOLO .pt files are read; for timm weights see --weights"
        )

    notes = {each.key: each.value for each in graph.metadata_props}
    if notes.get("task", "detect") not in ("detect", "classify"):
        raise TraplineError(f"unknown output layout: it is a YOLO {notes['task']} model")
    if not labels and "names" in notes and not entry:
        labels = labels_in_order(_literal(notes, "names"), "its metadata")
    sizes: tuple[Size, ...] | None = (size,) if size else None
    if not size and "imgsz" in notes and "stride" in notes:
        height, width = _literal(notes, "imgsz")
        sizes = (*rectangles(max(width, height), _literal(notes, "stride")), (width, height))
    elif not size and entry and entry.side:
        sizes = ((entry.side, entry.side),)
    return Source(
        graph=graph,
        title=entry.title if entry else path.stem,
        authors=entry.authors if entry else notes.get("author"),
        licence=entry.licence if entry else notes.get("license", "").split(" (")[0],
        labels=tuple(labels or (entry and entry.labels) or ()),
        sizes=sizes and tuple(dict.fromkeys(sizes)),
        threshold=entry.threshold if entry else None,
    )


def _read_onnx(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
    except OSError:
        raise
    except Exception as error:
        raise TraplineError(f"it is not an ONNX model ({error})") from error
    if not model.graph.node:
        raise TraplineError("it is not an ONNX model (it has no graph)")
    return model


def _literal(notes: dict[str, str], key: str) -> Any:
    try:
        return ast.literal_eval(notes[key])
    except (ValueError, SyntaxError) as error:
        raise TraplineError(f"the {key} in its metadata cannot be read") from error


def _with_choices(source: Source, request: Request) -> Source:
    if request.threshold is not None and not 0 < request.threshold <= 1:
        raise TraplineError("--threshold must be over 0 and at most 1")
    return replace(
        source,
        licence=request.licence or source.licence,
        threshold=request.threshold or source.threshold,
        normalisation=NORMALISATIONS.get(request.normalise or "", source.normalisation),
    )
