"""Identification: of the zebras, also as cameras send them; of made-up coats; and at scale.

python benchmarks/identity.py zebras|coats DATA [--seed N] [--bundle DIR]
python benchmarks/identity.py scale DATA
"""

import argparse
import csv
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from coats import made_up
from trapline_edge.embeddings import Embedding
from trapline_edge.telemetry.messages import Form
from trapline_edge.telemetry.wishes import small_jpeg
from trapline_labels.datasets import read_dataset
from trapline_station.identity.catalogue import Catalogue
from trapline_station.identity.evaluation import pair_scores
from trapline_station.identity.marks import Marks, find_marks
from trapline_station.identity.subjects import Subject, Tags

_FORMS = ("photographs", "3 kB, colour", "3 kB, grey")
_SIZES = (1_000, 10_000, 100_000)
_EMBEDDING_LENGTH = 128


def zebras(data: Path) -> list[tuple[Path, str]]:
    frames = read_dataset(data / "zebra").frames
    return [(frame.path, str(frame.annotations[0].individual)) for frame in frames]


def as_sent(path: Path, form: str) -> bytes:
    if form == "photographs":
        return path.read_bytes()
    with Image.open(path) as image:
        shown = image.convert("L") if "grey" in form else image
        return small_jpeg(shown.convert("RGB"), Form.CROP)


def score(title: str, known: list[tuple[bytes, str]], options: list[str], seed: int) -> None:
    """Each picture that is left unidentified counts as an individual."""
    random.Random(seed).shuffle(known)
    with tempfile.TemporaryDirectory() as folder:
        for number, (jpeg, _) in enumerate(known):
            Path(folder, f"{number:04}.jpg").write_bytes(jpeg)
        program, output = Path(sys.executable).with_name("trapline"), Path(folder, "who.csv")
        began = time.perf_counter()
        command = [str(program), "identify", folder, "--output", str(output), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        rows = list(csv.DictReader(output.read_text().splitlines()))
    truth, found = [name for _, name in known], [r["individual"] or r["file"] for r in rows]
    f1, count = pair_scores(truth, found)["pair F1"], f"{len(set(found))} of {len(set(truth))}"
    print(f"| {title} | {f1:.3f} | {count} | {seconds:.0f} |", flush=True)


def accuracy(part: str, data: Path, options: list[str], seed: int) -> None:
    print("| | Pair F1 | Individuals | Seconds |\n|---|---|---|---|")
    if part == "zebras":
        for form in _FORMS:
            score(form, [(as_sent(path, form), name) for path, name in zebras(data)], options, seed)
        few = defaultdict(list)
        for path, name in random.Random(seed).sample(every := zebras(data), len(every)):
            few[name].append((path.read_bytes(), name))
        score("three of each", [each for own in few.values() for each in own[:3]], options, seed)
    else:
        for netted, hardship in product((True, False), (1, 2)):
            title = f"{'netted' if netted else 'rosettes'}, hardship {hardship}"
            score(title, list(made_up(data, netted, hardship, seed)), options, seed)


def scale(data: Path) -> None:
    """The strangers are made up: each has marks of many real zebras, jumbled and blurred."""
    known = zebras(data)
    marks = [find_marks(np.asarray(Image.open(path))) for path, _ in known]
    names = [name for _, name in known]
    sought = sorted(set(names))[1::2]
    others = [each for each, name in zip(marks, names, strict=True) if name not in sought]
    pool = np.concatenate([each.codes for each in others])
    enrolled = [names.index(name) for name in sought]

    def subject(own: Marks, seed: int) -> Subject:
        values = np.random.default_rng(seed).standard_normal(_EMBEDDING_LENGTH, np.float32)
        return Subject(Tags(), own, Embedding(1, 1.0, values / np.linalg.norm(values)))

    def fetch(view: int) -> Subject:
        if view <= len(enrolled):
            return subject(marks[enrolled[view - 1]], view)
        rng, body = np.random.default_rng(view), others[view % len(others)]
        codes = pool[rng.integers(len(pool), size=len(body.codes))].astype(np.int16)
        codes += rng.integers(-12, 13, codes.shape, np.int16)
        return subject(replace(body, codes=codes.clip(0, 255).astype(np.uint8)), view)

    catalogue, building = Catalogue(fetch), 0.0
    queries = [n for n, name in enumerate(names) if name in sought and n not in enrolled][::2]
    print("| Annotations | A query, median | Slowest | Top-1 | Indexing | Peak memory |")
    print("|---|---|---|---|---|---|")
    for size in _SIZES:
        for view in range(len(catalogue.tags) + 1, size + 1):
            stranger, began = fetch(view), time.perf_counter()
            catalogue.index(view, stranger)
            building += time.perf_counter() - began
        times, right = [], 0
        for number in queries:
            began = time.perf_counter()
            query = subject(find_marks(np.asarray(Image.open(known[number][0]))), 0)
            ranked = catalogue.rank(query, lambda view: view)
            times.append(1000 * (time.perf_counter() - began))
            # The embeddings are noise, and only there to be searched.
            best, _ = max(ranked, key=lambda each: each[1].rank_by_marks or 0)
            right += best == sought.index(names[number]) + 1
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(
            f"| {size:,} | {statistics.median(times):.0f} ms | {max(times):.0f} ms | "
            f"{right / len(queries):.0%} | {building:.0f} s | {megabytes:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["zebras", "coats", "scale"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="for the shuffle")
    arguments, passed_on = parser.parse_known_args()
    if arguments.part == "scale":
        scale(arguments.data)
    else:
        accuracy(arguments.part, arguments.data, passed_on, arguments.seed)
