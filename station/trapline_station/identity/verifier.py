"""Same, different or incomparable: by rule at first, and by a forest once people have answered."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from trapline_station.identity.evidence import Evidence

Verdict = Literal["same", "different", "incomparable"]

SUREST = 10.0
FALSE_POSITIVES = 0.01
FEWEST_ANSWERS = 30
"""Of "same" and of "different", before a forest is trusted."""

_SURE, _DOUBTFUL = 0.8, -2.5
_UNLIKE_POSES, _MOST_AGAINST, _LEAST_AGAINST = (0.17, 0.33), 4.0, 0.35
"""A failure to match says much of two in one pose, and little of two that stand differently."""
_MOST_NUDGE = 0.6


class Judgement(NamedTuple):
    verdict: Verdict | None
    """None where it takes a person."""
    weight: float
    """Log-odds that the two are one animal."""


class Verifier:
    def __init__(self, answers: Sequence[tuple[Evidence, Verdict]] = ()) -> None:
        counts = Counter(verdict for _, verdict in answers)
        taught = min(counts["same"], counts["different"]) >= FEWEST_ANSWERS
        self._forest = _Forest(answers) if taught else None

    @property
    def has_learned(self) -> bool:
        return bool(self._forest)

    def judge(self, pairs: Sequence[Evidence]) -> list[Judgement]:
        judged = list(map(_by_rule, pairs))
        if forest := self._forest:
            # People are asked only the hard ones, and a forest knows nothing beyond them.
            known = [n for n, each in enumerate(pairs) if forest.low <= each.fused <= forest.high]
            for number, verdict in zip(known, forest.judge([pairs[n] for n in known]), strict=True):
                judged[number] = verdict
        return judged


def _by_rule(evidence: Evidence) -> Judgement:
    marks, embedding = evidence.by_marks, evidence.by_embedding
    if marks is not None:
        # An embedding also sees pose and scenery, so it may only tip the balance.
        odds = marks + min(max((embedding or 0) / 2, -_MOST_NUDGE), _MOST_NUDGE)
        change = evidence.measures.pose_change or _UNLIKE_POSES[1]
        least = -float(np.interp(change, _UNLIKE_POSES, (_MOST_AGAINST, _LEAST_AGAINST)))
    elif embedding is not None and evidence.measures.is_calibrated:
        odds, least = 2 * embedding, -1.0
    else:
        return Judgement("incomparable", 0.0)
    if odds > _DOUBTFUL:
        weight = min(odds, SUREST) if odds > 0 else odds * least / -_MOST_AGAINST
        return Judgement("same" if odds >= _SURE else None, weight)
    return Judgement("different" if least < -1 else "incomparable", max(odds, least))


class _Forest:
    def __init__(self, answers: Sequence[tuple[Evidence, Verdict]]) -> None:
        from sklearn.ensemble import RandomForestClassifier

        pairs, verdicts = [each for each, _ in answers], np.array([each for _, each in answers])
        self.low, self.high = min(each.fused for each in pairs), max(each.fused for each in pairs)
        self._trees = RandomForestClassifier(min_samples_leaf=2, oob_score=True, random_state=0)
        self._trees.fit(_features(pairs), verdicts)
        self._verdicts: list[Verdict] = self._trees.classes_.tolist()
        # From the trees that did not learn each pair.
        unseen = self._trees.oob_decision_function_
        self._thresholds = [
            max(0.5, np.quantile(unseen[verdicts != each, n], 1 - FALSE_POSITIVES, method="higher"))
            for n, each in enumerate(self._verdicts)
        ]

    def judge(self, pairs: Sequence[Evidence]) -> list[Judgement]:
        judged = []
        for chances in self._trees.predict_proba(_features(pairs)) if pairs else ():
            best, of = int(chances.argmax()), dict(zip(self._verdicts, chances, strict=True))
            odds = math.log((of["same"] + 0.02) / (of["different"] + 0.02))
            verdict = self._verdicts[best] if chances[best] > self._thresholds[best] else None
            weight = max(odds * (1 - of.get("incomparable", 0)), -_MOST_AGAINST)
            judged.append(Judgement(verdict, float(weight)))
        return judged


def _features(pairs: Sequence[Evidence]) -> np.ndarray:
    rows = [(*each.measures, *each.crowd, each.by_marks, each.by_embedding) for each in pairs]
    return np.array([[-100 if cell is None else cell for cell in row] for row in rows], float)
