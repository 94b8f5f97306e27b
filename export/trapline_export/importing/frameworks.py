"""Models from timm, Hugging Face and torchvision, traced as they are. Nothing is unpickled."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Size, resize
from trapline_export.importing.labels import labels_in_order
from trapline_export.importing.source import FRAME_SHAPES, NORMALISATIONS, Request, Source
from trapline_export.masters import trace_graph
from trapline_export.stage import golden_picture

_IMAGENET_CLASSES, _IMAGENET_ANIMALS = 1000, 398
"""Its animals come first."""


def from_timm(name: str, request: Request, labels: Sequence[str] | None) -> Source:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    with fetching(f"timm:{name}"):
        if request.stage == "embedder":
            network: Any = timm.create_model(name, pretrained=not request.weights, num_classes=0)
        elif not request.weights:
            network = timm.create_model(name, pretrained=True)
        elif labels:
            network = timm.create_model(name, num_classes=len(labels))
        else:
            raise TraplineError("your own weights need --labels")
        if request.weights:
            _load_weights(network, request.weights, len(labels or ()))
    settings = network.pretrained_cfg
    if not labels and settings.get("label_names"):
        labels = settings["label_names"]
    elif not labels and (subset := infer_imagenet_subset(network)):
        about = ImageNetInfo(subset)
        labels = [about.index_to_description(n).split(",")[0] for n in range(about.num_classes())]
        if len(labels) == _IMAGENET_CLASSES:
            labels[_IMAGENET_ANIMALS:] = ["other"] * (_IMAGENET_CLASSES - _IMAGENET_ANIMALS)
    size = request.parsed_size() or (settings["input_size"][2], settings["input_size"][1])
    return Source(
        graph=_traced(network, lambda images: network(images), size, ["logits"], {0: "batch"}),
        title=name,
        authors=settings.get("hf_hub_id", "timm").split("/")[0],
        licence=None if request.weights else settings.get("license"),
        labels=tuple(labels) if labels else None,
        normalisation=(settings["mean"], settings["std"]),
    )


def from_hugging_face(name: str, request: Request, labels: Sequence[str] | None) -> Source:
    from transformers import AutoImageProcessor, AutoModel, AutoModelForObjectDetection

    embeds = request.stage == "embedder"
    with fetching(f"hf:{name}"):
        prepare = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        network = (AutoModel if embeds else AutoModelForObjectDetection).from_pretrained(
            name, trust_remote_code=False, attn_implementation="eager", dtype=torch.float32
        )

    def prepared_size(shape: float) -> Size:
        frame = np.zeros((1440, round(1440 * shape), 3), np.uint8)
        height, width = prepare(frame, return_tensors="pt")["pixel_values"].shape[2:]
        return width, height

    def forward(images: Tensor) -> tuple[Tensor, ...]:
        output = network(pixel_values=images)
        return (output.pooler_output.flatten(1),) if embeds else (output.logits, output.pred_boxes)

    given = request.parsed_size() or (prepared_size(1) if embeds else None)
    outputs = ["embedding"] if embeds else ["logits", "pred_boxes"]
    sizes = (given,) if given else tuple(dict.fromkeys(map(prepared_size, FRAME_SHAPES)))
    axes = {2: "height", 3: "width"} if len(sizes) > 1 else {}
    scaled = (tuple(prepare.image_mean), tuple(prepare.image_std))
    return Source(
        graph=_traced(network, forward, sizes[0], outputs, axes),
        title=Path(name).name if Path(name).is_dir() else name,
        authors=None if Path(name).is_dir() else name.split("/")[0],
        licence=_card_licence(name),
        labels=tuple(labels or labels_in_order(network.config.id2label, name)),
        sizes=sizes,
        normalisation=scaled if prepare.do_normalize else NORMALISATIONS["unit"],
    )


def from_torchvision(name: str, request: Request, labels: Sequence[str] | None) -> Source:
    from torchvision import models

    known = [
        each
        for each in models.list_models(models.detection)
        if not each.startswith(("mask", "key"))
    ]
    if name not in known:
        raise TraplineError(f"torchvision has no box detector {name!r}; it has {', '.join(known)}")
    with fetching(f"torchvision:{name}"):
        if request.weights:
            if not labels:
                raise TraplineError("your own weights need --labels, beginning with background")
            network = models.get_model(name, weights_backbone=None, num_classes=len(labels))
            _load_weights(network, request.weights, len(labels))
        else:
            weights = models.get_model_weights(name).DEFAULT
            network = models.get_model(name, weights=weights, progress=False)
            labels = labels or weights.meta["categories"]

    def forward(images: Tensor) -> tuple[Tensor, ...]:
        [found] = network([images[0]])
        return found["labels"], found["boxes"], found["scores"]

    side = network.transform.min_size[-1]
    size = request.parsed_size() or network.transform.fixed_size or (side * 4 // 3, side)
    return Source(
        graph=_traced(network, forward, size, ["labels", "boxes", "scores"], {}, free_rows=True),
        title=name,
        authors="torchvision",
        licence=None if request.weights else "BSD-3-Clause",
        labels=tuple(labels or ()),
        normalisation=NORMALISATIONS["unit"],
        fit="stretch" if network.transform.fixed_size else "letterbox",
        threshold=0.5,
    )


class _Calling(nn.Module):
    def __init__(self, network: nn.Module, call: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.network, self._call = network, call

    def forward(self, images: Tensor) -> Any:
        return self._call(images)


def _traced(
    network: nn.Module,
    call: Callable[[Tensor], Any],
    size: Size,
    outputs: Sequence[str],
    axes: dict[int, str],
    free_rows: bool = False,
) -> Any:
    # A real picture, so that a detector is traced along the path where it finds something.
    example = torch.from_numpy(resize(golden_picture(), size)).permute(2, 0, 1)[None] / 255
    free = {"images": axes} | {name: {0: "rows"} for name in outputs if free_rows}
    try:
        return trace_graph(_Calling(network, call), example, "images", outputs, free)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().split("\n")[0]
        raise TraplineError(f"PyTorch cannot export it to ONNX: {cause}") from error


def _load_weights(network: nn.Module, path: Path, label_count: int) -> None:
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            state: Any = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise TraplineError(f"{path} holds more than tensors: save its state_dict alone") from error
    state = state.get("state_dict") or state.get("model") or state
    own = network.state_dict()
    for key, tensor in own.items():
        if key in state and state[key].shape != tensor.shape:
            raise TraplineError(
                f"{key} in {path} is {list(state[key].shape)}, and a label list of {label_count} "
                f"needs {list(tensor.shape)}"
            )
    if missing := [key for key in own if key not in state and "num_batches" not in key]:
        raise TraplineError(f"{path} is for another network: it has no {missing[0]}")
    network.load_state_dict(state, strict=False)


def _card_licence(name: str) -> str | None:
    from huggingface_hub import ModelCard

    try:
        card = ModelCard.load(Path(name, "README.md") if Path(name).is_dir() else name)
    except Exception:  # a model need not have a card
        return None
    return card.data.get("license") or None


@contextmanager
def fetching(name: str) -> Iterator[None]:
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except TraplineError:
        raise
    except Exception as error:  # each library and its HTTP client have their own
        cause = str(error).strip().split("\n")[0]
        raise TraplineError(f"cannot load {name}: {cause}") from error
