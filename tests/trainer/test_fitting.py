import numpy as np
import pytest
import torch

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.geometry import resize
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_export.stage import golden_picture
from trapline_export.writer import StageDraft
from trapline_trainer.augment import balanced_chances
from trapline_trainer.fitting import Objective, Schedule, fit
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.networks.masters import load_master
from trapline_trainer.starter.pruning import pruned

SCHEDULE = Schedule(steps=200, batch=8, rates={"": 0.1})


def line(interrupt_after=None):
    calls = []

    def loss(network, x):
        calls.append(x)
        if len(calls) == interrupt_after:
            raise KeyboardInterrupt
        return (network(x).float() - 3 * x).square().mean()

    torch.manual_seed(0)
    draw = lambda rng, count: torch.tensor(rng.normal(size=(count, 1))).float()  # noqa: E731
    return torch.nn.Linear(1, 1), Objective(draw, loss), calls


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, objective, _ = line()
    curve = fit(whole, objective, SCHEDULE, tmp_path / "whole.pt")
    with pytest.raises(KeyboardInterrupt):
        fit(*line(interrupt_after=130)[:2], SCHEDULE, tmp_path / "cut.pt")
    resumed, objective, calls = line()
    assert fit(resumed, objective, SCHEDULE, tmp_path / "cut.pt") == curve
    assert len(calls) == 80
    assert resumed.weight.item() == whole.weight.item() == pytest.approx(3, abs=0.05)


def test_training_stops_early_and_keeps_the_best_weights(tmp_path):
    network, objective, _ = line()
    scores, weights = iter([0.5, 0.9, 0.8, 0.8, 0.7, 0.6]), []

    def score(candidate):
        weights.append(candidate.weight.item())
        return next(scores)

    assert len(fit(network, objective, SCHEDULE, tmp_path / "line.pt", score)) == 6
    assert network.weight.item() == weights[1] != weights[-1]


def test_no_class_is_drawn_over_four_times_as_often_as_the_rarest():
    chances = balanced_chances(["fox"] * 1000 + ["deer"] * 30 + ["lynx"] * 10)
    shares = [chances[:1000].sum(), chances[1000:1030].sum(), chances[1030:].sum()]
    assert shares == pytest.approx([40 / 80, 30 / 80, 10 / 80])


def test_the_starters_master_loads_back_into_its_network():
    stage = StageDraft.of(open_bundle(), "localizer")
    load_master(network := Localizer().eval(), stage)
    images = stage.golden_input[None]
    expected = OnnxRunner(stage.graphs["master"][0].SerializeToString()).run(images)["scores"]
    with torch.no_grad():
        assert network(torch.from_numpy(images))[1].numpy() == pytest.approx(expected, abs=1e-3)


def test_pruning_narrows_the_localizer_and_keeps_its_answers():
    load_master(network := Localizer().eval(), StageDraft.of(open_bundle(), "localizer"))
    views = [resize(golden_picture()[n * 8 :, n * 12 :], (192, 160)) for n in range(12)]
    images = torch.from_numpy(np.stack(views))
    torch.manual_seed(0)
    narrow = pruned(network, [images[::2], images[1::2]], price=0.01)
    sizes = [sum(each.numel() for each in net.parameters()) for net in (network, narrow)]
    assert sizes[1] < 0.8 * sizes[0]
    with torch.no_grad():
        before, after = (net(images)[1].numpy() for net in (network, narrow))
    assert before.max() > 0.5
    assert after == pytest.approx(before, abs=0.05)
