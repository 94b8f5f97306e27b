"""Writing a bundle. It replaces an older one whole, or not at all."""

import json
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto

from trapline_edge.bundle.folder import Bundle, open_bundle
from trapline_edge.bundle.golden import write_golden
from trapline_edge.bundle.manifest import TRAIT, Manifest, Precision, StageFacts
from trapline_edge.bundle.names import INPUT, MANIFEST
from trapline_edge.errors import TraplineError
from trapline_edge.files import digest_of
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.taxonomy import Taxon
from trapline_edge.values import Pixels
from trapline_export.ranges import Ranges

CARD = "MODEL_CARD.md"


@dataclass(frozen=True)
class StageDraft:
    facts: StageFacts
    graphs: Mapping[str, tuple[ModelProto, Precision]]
    """By role: "master", "cpu" and "jetson". Roles that share a graph share its file."""
    golden_input: Pixels
    """One image, of one of the stage's input sizes."""
    ranges: Ranges | None = None

    @classmethod
    def of(cls, bundle: Bundle, name: str) -> "StageDraft":
        """A bundle's stage, as it stands."""
        stage, folder = bundle.manifest.stages.present()[name], bundle.folder
        graphs = {role: graph for role, graph in stage.graphs if graph}
        files = {graph.model for graph in graphs.values()}
        models = {file: onnx.load_from_string((folder / file).read_bytes()) for file in files}
        with np.load(folder / stage.graphs.cpu.golden) as golden:
            return cls(
                stage.facts(),
                {role: (models[graph.model], graph.precision) for role, graph in graphs.items()},
                golden[INPUT][0],
                json.loads((folder / stage.ranges).read_bytes()) if stage.ranges else None,
            )


def write_bundle(
    folder: Path, name: str, stages: Mapping[str, StageDraft], taxa: Sequence[Taxon], card: str
) -> Bundle:
    check_replaceable(folder)
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}-{secrets.token_hex(4)}")
    draft.mkdir(parents=True)
    try:
        (draft / CARD).write_text(card, encoding="utf-8")
        written = {key: _write_stage(draft, key, stage) for key, stage in stages.items()}
        traits = {
            key.removeprefix(TRAIT): written.pop(key) for key in stages if key.startswith(TRAIT)
        }
        content = {
            "name": name,
            "card": CARD,
            "stages": written | {"traits": traits},
            "taxa": taxa,
            "files": {path.name: digest_of(path) for path in sorted(draft.iterdir())},
        }
        manifest = Manifest.model_validate(content).model_dump_json(indent=1, exclude_none=True)
        (draft / MANIFEST).write_text(manifest + "\n", encoding="utf-8")
        _swap_in(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return open_bundle(folder)


def check_replaceable(folder: Path) -> None:
    """Only a bundle's own files may be replaced: anything else there is someone's work."""
    if not folder.exists():
        return
    try:
        own = {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        own = set()
    if not folder.is_dir():
        raise TraplineError(f"the output {folder} is a file, and a bundle is a folder")
    if strangers := sorted({path.name for path in folder.iterdir()} - own):
        raise TraplineError(f"{folder} holds {strangers[0]}, which is no part of a bundle")


def _write_stage(folder: Path, name: str, stage: StageDraft) -> dict[str, Any]:
    written: dict[int, dict[str, str]] = {}
    for role in sorted(stage.graphs, reverse=True):  # a shared file is named after the master
        model, precision = stage.graphs[role]
        if id(model) not in written:
            graph = {"model": f"{name}.{role}.onnx", "golden": f"{name}.{role}.golden.npz"}
            (folder / graph["model"]).write_bytes(model.SerializeToString())
            images = np.ascontiguousarray(stage.golden_input[None])
            outputs = OnnxRunner(folder / graph["model"], threads=0).run(images)
            write_golden(folder / graph["golden"], images, outputs)
            written[id(model)] = graph | {"precision": precision}
    content = stage.facts.model_dump()
    content["graphs"] = {role: written[id(model)] for role, (model, _) in stage.graphs.items()}
    content["ranges"] = f"{name}.ranges.json" if stage.ranges else None
    if stage.ranges:
        (folder / content["ranges"]).write_text(json.dumps(stage.ranges), encoding="utf-8")
    return content


def _swap_in(draft: Path, folder: Path) -> None:
    old = draft.with_name(f"{draft.name}-replaced")
    if folder.exists():
        folder.rename(old)
    try:
        draft.rename(folder)
    except BaseException:
        if old.exists():
            old.rename(folder)
        raise
    shutil.rmtree(old, ignore_errors=True)
