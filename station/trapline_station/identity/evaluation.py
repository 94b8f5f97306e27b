"""Identification against known individuals: verification, closed set, open set and curation."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from PIL import Image
from sklearn.metrics import pair_confusion_matrix, roc_auc_score, roc_curve

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.crops import cut_out
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture
from trapline_edge.errors import TraplineError
from trapline_edge.values import WHOLE_FRAME
from trapline_edge.viewpoints import side_of
from trapline_labels.frames import LabelledFrame
from trapline_station.identity.catalogue import Catalogue
from trapline_station.identity.evidence import Evidence
from trapline_station.identity.photographs import Photographer
from trapline_station.identity.subjects import Subject, Tags
from trapline_station.identity.verifier import FALSE_POSITIVES, Verifier

Figures = dict[str, float | None]
Known = tuple[str, Subject]
"""With its true individual."""

_RANKINGS: dict[str, Callable[[Evidence], float | None]] = {
    "marks": lambda each: Evidence(each.measures._replace(fit=None), each.crowd).rank_by_marks,
    "marks, overlaid": lambda each: each.rank_by_marks,
    "embedding": lambda each: each.measures.cosine,
    "fused": lambda each: each.fused,
}
_MOST_QUERIES = 1000


def known_subjects(frames: Sequence[LabelledFrame], bundle: Bundle) -> Iterator[Known]:
    """With the dataset's own boxes, species and flanks."""

    with closing(Photographer(bundle)) as photographer:
        for frame in frames:
            if not (animals := [each for each in frame.annotations if each.individual]):
                continue
            header = read_frame(frame.path)
            image = Image.fromarray(Picture(header).decode(header.size))
            tracks = tuple(f"{frame.path}/{number}" for number in range(len(animals)))
            for animal, track in zip(animals, tracks, strict=True):
                crop = np.asarray(cut_out(image, animal.box or WHOLE_FRAME))
                beside = tuple(each for each in tracks if each != track)
                tags = Tags(animal.category, side_of(animal.viewpoint), False, track, beside)
                subject = replace(photographer.study(crop).subject, tags=tags)
                yield f"{animal.category}: {animal.individual}", subject


def evaluate_identity(known: Sequence[Known], rounds: int, seed: int = 0) -> dict[str, Figures]:
    usable = [(name, subject) for name, subject in known if not subject.flaw]
    views = defaultdict(list)
    for number, (name, _) in enumerate(usable):
        views[name].append(number)
    if len(views) < 2 or len(views) == len(usable):
        raise TraplineError(
            "it takes two individuals or more, and one with two usable views: label each "
            "animal's `individual`"
        )
    rng = random.Random(seed)
    pairs: list[tuple[bool, Evidence]] = []
    closed: list[tuple[str, list[tuple[str, Evidence]]]] = []
    for _ in range(rounds):
        enrolled = {rng.choice(numbers) for numbers in views.values()}
        gallery = [usable[number] for number in sorted(enrolled)]
        catalogue = _catalogue_of(gallery)
        queries = [each for number, each in enumerate(usable) if number not in enrolled]
        for name, query in rng.sample(queries, min(len(queries), _MOST_QUERIES)):
            ranked = [(gallery[v - 1][0], e) for v, e in catalogue.rank(query, lambda view: view)]
            closed.append((name, ranked))
            pairs += [(other == name, evidence) for other, evidence in ranked]
    counts = {"views": len(known), "left unidentified": len(known) - len(usable)}
    return {
        "data": {**counts, "individuals": len(views)},
        "verification": _verification(pairs),
        "closed set": _closed_set(closed),
        "open set": _open_set(closed),
        "curation": _curation(rng.sample(usable, len(usable))),
    }


def pair_scores(truth: Sequence[Hashable], found: Sequence[Hashable]) -> Figures:
    """Of the pairs that are one individual."""
    (_, false), (missed, right) = pair_confusion_matrix(truth, found).tolist()
    return {
        "pair precision": right / (right + false) if right + false else None,
        "pair recall": right / (right + missed) if right + missed else None,
        "pair F1": 2 * right / (2 * right + false + missed) if right + false + missed else None,
    }


def _catalogue_of(gallery: Sequence[Known]) -> Catalogue:
    catalogue = Catalogue(lambda view: gallery[view - 1][1])
    for view, (_, subject) in enumerate(gallery, 1):
        catalogue.index(view, subject)
    return catalogue


def _verification(pairs: Sequence[tuple[bool, Evidence]]) -> Figures:
    """On shortlisted pairs, which are the hard ones and the only ones that a verifier sees."""
    same = np.array([truth for truth, _ in pairs], bool)
    if same.all() or not same.any():
        return {"pairs": len(pairs)}
    evidence = [each for _, each in pairs]
    verdicts = np.array([each.verdict or "" for each in Verifier().judge(evidence)])
    false, found, _ = roc_curve(same, scores := [each.fused for each in evidence])
    figures: Figures = {
        "pairs": len(pairs),
        "AUC": float(roc_auc_score(same, scores)),
        "same found at 1% false positives": float(found[false <= FALSE_POSITIVES].max()),
        "decided alone": float(np.mean(verdicts != "")),
        "same called same": float(np.mean(verdicts[same] == "same")),
        "different called same": float(np.mean(verdicts[~same] == "same")),
        "same called different": float(np.mean(verdicts[same] == "different")),
    }
    if cosines := [e.measures.cosine for truth, e in pairs if e.measures.cosine and not truth]:
        figures["embedder's threshold for 1%"] = float(np.quantile(cosines, 1 - FALSE_POSITIVES))
    return figures


def _closed_set(queries: Sequence[tuple[str, list[tuple[str, Evidence]]]]) -> Figures:
    """One view of each individual is enrolled, and the others are queries."""
    figures: Figures = {"queries": len(queries)}
    for title, key in _RANKINGS.items():
        places = []
        for name, ranked in queries:
            scored = [(-score, other) for other, e in ranked if (score := key(e)) is not None]
            # A tie is no match.
            order = sorted(scored, key=lambda each: (each[0], each[1] == name))
            places.append(next((n for n, (_, who) in enumerate(order) if who == name), np.inf))
        if np.isfinite(places).any():
            figures |= {f"top-{k}, {title}": float(np.mean(np.less(places, k))) for k in (1, 5)}
    return figures


def _open_set(queries: Sequence[tuple[str, list[tuple[str, Evidence]]]]) -> Figures:
    """Each query twice: as it is, and as a stranger, with its own individual taken out."""

    def answer(ranked: Sequence[tuple[str, Evidence]]) -> str | None:
        judged = Verifier().judge([evidence for _, evidence in ranked[:1]])
        return ranked[0][0] if judged and judged[0].weight > 0 else None

    answers = [(name, answer(ranked)) for name, ranked in queries]
    strangers = [answer([each for each in ranked if each[0] != name]) for name, ranked in queries]
    return {
        "known, named rightly": float(np.mean([said == name for name, said in answers])),
        "known, named wrongly": float(
            np.mean([said not in (name, None) for name, said in answers])
        ),
        "strangers taken as new": float(np.mean([said is None for said in strangers])),
    }


def _curation(known: Sequence[Known]) -> Figures:
    """From an empty catalogue, with no help."""
    catalogue = Catalogue(lambda view: known[view - 1][1])
    for view in range(1, len(known) + 1):
        catalogue.enrol(view)
    found = [catalogue.curation.roster.individual(view) for view in catalogue.tags]
    figures = pair_scores([name for name, _ in known], found)
    questions = len(list(catalogue.curation.questions()))
    return figures | {"individuals found": len(set(found)), "questions for a person": questions}
