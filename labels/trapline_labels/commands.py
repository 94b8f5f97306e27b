"""`trapline dataset` and `trapline evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.errors import TraplineError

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


class _ResultsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, *ctx.help_option_names)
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
    from trapline_edge.bundle.folder import STARTER, open_bundle
    from trapline_labels.datasets import read_dataset
    from trapline_labels.evaluation.evaluate import evaluate as score
    from trapline_labels.evaluation.report import shown, write_report
    from trapline_labels.frames import split_of

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise TraplineError(f"the output {output} must end in .html")
    taxa = open_bundle(bundle or STARTER).manifest.taxa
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
    from trapline_edge.reports.wording import printable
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
