"""`trapline dataset`, `evaluate` and `track`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trapline_edge.cli import Commands
from trapline_edge.commands import options
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import counted, printable

if TYPE_CHECKING:
    from trapline_labels.frames import LabelledFrame

_SHOWN = 5

images = click.option(
    "--images",
    type=options.PATH,
    metavar="DIR",
    help="Where the dataset's file names start. [default: beside its labels]",
)


@click.command()
@click.argument("path", metavar="DATASET", type=options.PATH)
@images
def dataset(path: Path, images: Path | None) -> None:
    """Report a dataset's classes, missing files, bad boxes and leaks."""
    from trapline_labels.audit import audit
    from trapline_labels.datasets import read_dataset

    found = read_dataset(path, images, needs_species=False)
    click.echo("\n".join([f"Format: {found.format}", *audit(found.frames).lines()]))


class _ResultsByDefault(Commands):
    entry_group = "trapline.evaluations"

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.list_commands(ctx), *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["results", *args])


@click.group(cls=_ResultsByDefault)
def evaluate() -> None:
    """Score results against labels.

    `trapline evaluate RESULTS.json DATASET` is short for `trapline evaluate results ...`.
    """


@evaluate.command()
@click.argument("results_file", metavar="RESULTS.json", type=options.PATH)
@click.argument("path", metavar="DATASET", type=options.PATH)
@click.option("--output", type=options.PATH, metavar="FILE.html", help="Write a report.")
@click.option("--split", metavar="NAME", help="Only these frames, such as val.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="[default: the results' own, or 0.2]"
)
@click.option("--bundle", type=options.PATH, metavar="DIR", help="Its taxonomy grades names.")
@images
@options.as_json
def results(
    results_file: Path,
    path: Path,
    output: Path | None,
    split: str | None,
    threshold: float | None,
    bundle: Path | None,
    images: Path | None,
    as_json: bool,
) -> None:
    """Score any program's MegaDetector JSON against a dataset."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_labels.datasets import read_dataset
    from trapline_labels.evaluation.evaluate import evaluate as score
    from trapline_labels.evaluation.report import shown, write_report
    from trapline_labels.frames import split_of

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise TraplineError(f"the output {output} must end in .html")
    taxa = open_bundle(bundle).manifest.taxa
    evaluation = score(results_file, read_dataset(path, images), taxa, split_of(split), threshold)
    if output:
        write_report(evaluation, output)
    summary = evaluation.summary()
    if as_json:
        click.echo(json.dumps(summary, indent=1))
        return
    rows = shown(evaluation.overall) | {
        "Names": ", ".join(f"{n:,} {grade}" for grade, n in sorted(summary["names"].items()))
        or "none",
        "Not counted": f"{evaluation.failed:,} failed, {evaluation.unmatched:,} with no result",
    }
    click.echo("\n".join(f"{title:<24} {value}" for title, value in rows.items()))


@evaluate.command()
@click.argument("table", metavar="SCORES.csv", type=options.PATH)
@click.option("--seed", type=click.IntRange(0), default=0, help="For the halving.")
@options.as_json
def traits(table: Path, seed: int, as_json: bool) -> None:
    """Choose abstention thresholds and voters on half of a table, and measure on the rest."""
    from trapline_labels.evaluation.traits import evaluate_traits

    found = evaluate_traits(table, seed)
    if as_json:
        click.echo(json.dumps(list(map(asdict, found)), indent=1))
        return
    for each in found:
        pairs = zip(each.voters, each.thresholds, strict=True)
        voters = "; ".join(f"{name} {low:.4g} to {high:.4g}" for name, (low, high) in pairs)
        dropped = f"; dropped {', '.join(each.dropped_taxa)}" if each.dropped_taxa else ""
        click.echo(
            printable(
                f"{each.trait}: accuracy {each.plain_accuracy:.1%} → {each.accuracy:.1%}, "
                f"abstaining on {each.abstained:.1%} of {each.records:,} "
                f"({voters}{dropped})"
            )
        )


@evaluate.command()
@click.argument("path", metavar="DATASET", type=options.PATH)
@options.bundle
@click.option("--split", metavar="NAME", help="Only these frames, such as test.")
@images
@options.as_json
def stages(
    path: Path, bundle: Path | None, split: str | None, images: Path | None, as_json: bool
) -> None:
    """Score a bundle's viewpoint, mask, AoI, census, region, orientation and parts."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_labels.evaluation.stages import evaluate_stages

    frames = usable_frames(path, images, split)
    show_figures(evaluate_stages(open_bundle(bundle), frames), as_json)


def usable_frames(path: Path, images: Path | None, split: str | None) -> "list[LabelledFrame]":
    from trapline_labels.audit import audit
    from trapline_labels.datasets import read_dataset
    from trapline_labels.frames import split_of

    frames = read_dataset(path, images, needs_species=False).frames
    if not (frames := [each for each in frames if split_of(split) in (None, each.split)]):
        raise TraplineError(f"{path} has no frames in a split called {split!r}")
    audited = audit(frames)
    _warn(audited.unreadable + audited.bad_boxes)
    return audited.usable


def show_figures(found: Mapping[str, Mapping[str, float | None]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(found, indent=1))
        return
    for name, measures in found.items():
        click.echo("\n".join([name, *(f"  {line}" for line in _figures(measures))]))


@evaluate.command()
@click.argument("estimate", metavar="TRACKS.txt", type=options.PATH)
@click.argument("truth", metavar="TRUTH.txt", type=options.PATH)
@options.as_json
def tracks(estimate: Path, truth: Path, as_json: bool) -> None:
    """Score any tracker's MOT file: MOTA, IDF1 and the PeopleTracker measures."""
    from trapline_labels.evaluation.tracks import evaluate_tracks
    from trapline_labels.formats.mot import read_mot

    files = read_mot(truth, is_truth=True), read_mot(estimate)
    _warn([fault for file in files for fault in file.bad_boxes])
    found = asdict(evaluate_tracks(*(file.tracks() for file in files)))
    titled = {
        {"mota": "MOTA", "idf1": "IDF1"}.get(k, k.replace("_", " ")): v for k, v in found.items()
    }
    click.echo(json.dumps(found, indent=1) if as_json else "\n".join(_figures(titled)))


@click.command()
@click.argument("source", metavar="VIDEO|DETECTIONS.txt", type=options.PATH)
@click.option("--output", type=options.PATH, required=True, metavar="TRACKS.txt")
@click.option(
    "--patience",
    type=click.IntRange(0, 10_000),
    default=30,
    show_default=True,
    help="Frames for which an animal may be out of sight.",
)
@options.bundle
def track(source: Path, output: Path, patience: int, bundle: Path | None) -> None:
    """Follow each animal through a video, or through a MOT file's boxes, and write MOT tracks."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_edge.capture.video import is_video
    from trapline_edge.files import replacing
    from trapline_labels import clips
    from trapline_labels.formats.mot import mot_text, read_mot

    if output.suffix.lower() not in (".txt", ".csv") or output.resolve() == source.resolve():
        raise TraplineError(f"the output {output} must be a .txt or .csv file, and not the source")
    if is_video(source.name):
        found = clips.track_video(source, open_bundle(bundle), patience)
    else:
        _warn((file := read_mot(source)).bad_boxes)
        found = clips.track_detections(file, patience)
    with replacing(output) as written:
        written.write(mot_text(found).encode())
    count = len({number for boxes in found.values() for number in boxes})
    click.echo(f"Wrote {counted(count, 'track')} over {counted(len(found), 'frame')} to {output}")


def _warn(faults: Sequence[str]) -> None:
    rest = [f"and {len(faults) - _SHOWN:,} more"] * (len(faults) > _SHOWN)
    for line in [*faults[:_SHOWN], *rest]:
        click.echo(printable(line), err=True)


def _figures(measures: Mapping[str, float | None]) -> list[str]:
    def shown(value: float | None) -> str:
        return "NA" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"

    return [f"{name:<38} {shown(value)}" for name, value in measures.items()]
