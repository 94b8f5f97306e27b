"""Networks to bundle masters, and back."""

import torch
from torch import nn

from trapline_edge.bundle.manifest import LocalizerFacts, StageFacts
from trapline_edge.bundle.names import BOXES, SCORES
from trapline_export.masters import trace, weights_of, with_half_weights
from trapline_export.stage import MasterStage
from trapline_export.writer import StageDraft


def to_master(network: nn.Module, facts: StageFacts) -> MasterStage:
    outputs = [BOXES, SCORES] if isinstance(facts, LocalizerFacts) else [SCORES]
    graph = trace(network, facts.input_sizes, outputs, batched=len(facts.batches) > 1)
    return MasterStage(facts, with_half_weights(graph))


def is_trainable(stage: StageDraft | None, architecture: str) -> bool:
    return bool(stage and stage.facts.architecture == architecture and "master" in stage.graphs)


def load_master(network: nn.Module, stage: StageDraft, skip: str | None = None) -> None:
    """All but the layers under `skip`, which answer for classes that have changed.

    Each takes its width from the master, which may have been pruned.
    """
    weights = weights_of(stage.graphs["master"][0])
    for name, own in network.state_dict(keep_vars=True).items():
        if name in weights and not (skip and name.startswith(skip)):
            own.data = torch.tensor(weights[name])
