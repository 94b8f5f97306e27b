"""LCA, names that last, and the simulator."""

import json
import random
from itertools import combinations

import pytest

from support.command import refusal, trapline
from trapline_station.identity.curation import Curation, Decision
from trapline_station.identity.lca import Clusters
from trapline_station.identity.verifier import Judgement
from trapline_station.simulation.survey import run_trials


def curated(count, weights, accuracy=1.0):
    curation = Curation(lambda pairs: {}, accuracy)
    for view in range(1, count + 1):
        curation.clusters.add([view])
    verdicts = {True: "same", False: "different"}
    curation.judge(
        {p: Judgement(verdicts[w > 0] if abs(w) > 1 else None, w) for p, w in weights.items()}
    )
    return curation


def names(curation):
    curation.settle()
    return [curation.roster.individual(view) for view in sorted(curation.clusters.weights)]


@pytest.mark.parametrize("seed", range(30))
def test_no_merge_and_no_move_of_one_view_would_gain(seed):
    rng, clusters = random.Random(seed), Clusters(3)
    for view in range(1, 25):
        clusters.add([view])
        for other in rng.sample(range(1, view), min(view - 1, 5)):
            clusters.weigh((other, view), rng.gauss(2 if (view - other) % 4 == 0 else -1, 2))
        clusters.settle()
    clusters.remove(rng.randint(1, 24))
    clusters.settle()

    def between(ours, theirs):
        return sum(clusters.weights[a].get(b, 0) for a in ours for b in theirs)

    groups = list(clusters.members.values())
    assert sorted(view for each in groups for view in each) == sorted(clusters.weights)
    assert all(between(*two) < 1e-5 for two in combinations(groups, 2))
    for view, own in ((view, each) for each in groups for view in each):
        assert max(between([view], each) for each in [*groups, ()]) < between([view], own) + 1e-5


def test_one_false_match_is_outweighed():
    weights = {(1, 2): 8, (3, 4): 8, (2, 3): 3, (1, 3): -2, (1, 4): -2, (2, 4): -2}
    assert names(curated(4, weights)) == [1, 1, 2, 2]


def test_a_merge_and_a_split_are_undone_with_their_names():
    curation = curated(5, {(1, 2): 8, (3, 4): 8, (4, 5): 8, (2, 3): -2})
    assert names(curation) == [1, 1, 2, 2, 2]
    curation.decide(1, merge := Decision("same", (1, 2), (3, 4, 5), firm=True))
    assert names(curation) == [2] * 5
    curation.decide(2, split := Decision("different", (5,), (1, 2, 3, 4), firm=True))
    assert names(curation) == [2, 2, 2, 2, 3]
    curation.undo(2, split)
    assert names(curation) == [2] * 5
    curation.undo(1, merge)
    assert names(curation) == [1, 1, 2, 2, 2]


def test_a_name_stays_with_most_of_its_views_when_the_first_leaves():
    curation = curated(4, {(1, 2): 8, (2, 3): 8})
    assert names(curation) == [1, 1, 1, 2]
    curation.decide(1, Decision("different", (1,), (2, 3), firm=True))
    curation.decide(2, Decision("same", (1,), (4,), firm=True))
    assert names(curation) == [2, 1, 1, 2]


@pytest.mark.parametrize(("accuracy", "asked"), [(1.0, 1), (0.85, 2)])
def test_only_a_doubt_is_asked_and_a_fallible_reviewer_is_asked_again(accuracy, asked):
    curation = curated(4, {(1, 2): 8, (2, 3): -0.5, (3, 4): -2}, accuracy)
    for number in range(asked):
        curation.settle()
        assert list(curation.questions()) == [(2, 3)]
        curation.decide(number, Decision("same", (2,), (3,)))
    assert names(curation) == [1, 1, 1, 3]
    assert list(curation.questions()) == []


def test_a_pair_that_nobody_can_judge_is_not_asked_again():
    curation = curated(2, {(1, 2): -0.5})
    curation.decide(1, Decision("incomparable", (1,), (2,)))
    assert (names(curation), list(curation.questions())) == ([1, 2], [])


@pytest.mark.parametrize(("accuracy", "error"), [(1.0, 0.02), (0.85, 0.05)])
def test_lca_counts_a_survey_on_half_of_graph_ids_questions(accuracy, error):
    survey = run_trials(4000, 470, accuracy, seed=0)
    lca, baseline = (steps[-1] for steps in survey.trials.values())
    assert survey.decided == pytest.approx(0.946, abs=0.003)
    assert lca.individuals == pytest.approx(470, rel=error)
    assert 2 * lca.questions <= baseline.questions


def test_the_simulator_plots(tmp_path):
    size = ["--annotations", 200, "--individuals", 30]
    found = json.loads(trapline("simulate", *size, "--json", "--output", tmp_path / "plot.png"))
    assert list(found["trials"]) == ["LCA", "Graph ID"]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "cannot be more" in refusal("simulate", "--annotations", 5)
    assert "LCA" in trapline("simulate", "--annotations", 2, "--individuals", 2)
