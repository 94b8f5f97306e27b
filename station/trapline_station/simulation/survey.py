"""LCA and Graph ID on one world, with the count and the estimate after each question."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import networkx

from trapline_edge.files import replacing
from trapline_station.census.estimators import lincoln_petersen
from trapline_station.identity.curation import Curation, Decision
from trapline_station.simulation.graph_id import GraphId
from trapline_station.simulation.world import World

_EVERY = 10


@dataclass(frozen=True)
class Step:
    questions: int
    individuals: int
    estimate: int | None


@dataclass(frozen=True)
class Survey:
    individuals: int
    true_estimate: int | None
    decided: float
    trials: dict[str, list[Step]]


def run_trials(annotations: int, individuals: int, accuracy: float, seed: int) -> Survey:
    world = World(annotations, individuals, accuracy, seed)
    truth = networkx.utils.groups(world.individual).values()
    trials = {"LCA": list(_by_lca(world, accuracy)), "Graph ID": list(_by_graph_id(world))}
    return Survey(individuals, _step(world, 0, truth).estimate, world.decided, trials)


def draw_trials(survey: Survey, output: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 4), layout="constrained")
    panels = (
        ("individuals", "Individuals", survey.individuals),
        ("estimate", "Lincoln-Petersen estimate", survey.true_estimate),
    )
    for axes, (field, title, truth) in zip(figure.subplots(1, 2), panels, strict=True):
        for name, steps in survey.trials.items():
            points = [step.questions for step in steps], [getattr(step, field) for step in steps]
            axes.plot(*points, marker="o", markevery=[-1], label=name)
        axes.axhline(truth or 0, color="grey", linestyle=":", label="on the truth")
        axes.set(xlabel="Questions asked", ylabel=title)
        axes.legend()
    figure.suptitle("A simulated survey")
    with replacing(output) as file:
        figure.savefig(file, format=output.suffix[1:].lower())


def _by_lca(world: World, accuracy: float) -> Iterator[Step]:
    curation = Curation(world.verify, accuracy)
    for view in world.individual:
        curation.clusters.add([view])
    curation.judge(world.verify(world.shortlisted))
    for asked in count():
        curation.settle()
        pair = next(curation.questions(), None)
        if not pair or asked % _EVERY == 0:
            yield _step(world, asked, curation.clusters.members.values())
        if not pair:
            return
        curation.decide(asked, Decision(world.review(pair), pair[:1], pair[1:]))


def _by_graph_id(world: World) -> Iterator[Step]:
    graph, asked = GraphId(list(world.individual), world.verify), 0
    graph.consider(world.shortlisted)
    for pair in graph.questions():
        if asked % _EVERY == 0:
            yield _step(world, asked, networkx.connected_components(graph.links))
        graph.answer(pair, world.review(pair))
        asked += 1
    yield _step(world, asked, networkx.connected_components(graph.links))


def _step(world: World, asked: int, individuals: Iterable[Collection[int]]) -> Step:
    days = [{world.day[view] for view in views} for views in individuals]
    first, second = (sum(day in each for each in days) for day in (0, 1))
    both = first + second - len(days)
    return Step(asked, len(days), lincoln_petersen(first, second, both).animals if both else None)
