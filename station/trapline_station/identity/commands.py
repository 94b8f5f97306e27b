"""`trapline identify`, `evaluate identity` and `simulate`."""

import json
from collections import Counter
from pathlib import Path

import click

from trapline_edge.commands import options
from trapline_edge.commands.progress import progress_bar
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import counted, printable
from trapline_labels.commands import images, show_figures, usable_frames

_COLUMNS = ("file", "individual", "species", "flank", "time", "camera", "box", "might_be", "note")


@click.command()
@click.argument("folder", type=options.PATH)
@click.option("--output", type=options.PATH, required=True, metavar="FILE.csv")
@click.option("--species", metavar="NAME", help="Of every animal. [default: as the bundle says]")
@click.option("--flank", type=click.Choice(["left", "right"]), help="The same.")
@click.option(
    "--crops/--frames",
    default=None,
    help="Each picture is one animal, or its animals must be found. [default: by their shapes]",
)
@options.bundle
def identify(
    folder: Path,
    output: Path,
    species: str | None,
    flank: str | None,
    crops: bool | None,
    bundle: Path | None,
) -> None:
    """Tell the individuals in a folder of photographs apart by their marks."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_edge.taxonomy import tidy
    from trapline_labels.tables import write_table
    from trapline_station.exports.context import text_file
    from trapline_station.identity.folders import identify_folder
    from trapline_station.identity.subjects import Tags

    if output.suffix.lower() != ".csv" or output.is_dir():
        raise TraplineError(f"the output {output} must be a file that ends in .csv")
    known = Tags(tidy(species or "") or None, flank)
    # Opened first, so that a place that cannot be written is refused before the work.
    with text_file(output) as file, progress_bar("Pictures") as advance:
        found = identify_folder(folder, open_bundle(bundle), known, crops, advance)
        cells = (
            vars(row)
            | {"time": row.time and row.time.isoformat()}
            | {"box": row.box and " ".join(map(str, row.box.rounded(4)))}
            for row in found.rows
        )
        write_table(file, _COLUMNS, ([each[name] for name in _COLUMNS] for each in cells))
    named = [row for row in found.rows if row.individual]
    pictures = counted(
        len({row.file for row in found.rows}), "crop" if found.were_crops else "frame"
    )
    individuals = counted(len({row.individual for row in named}), "individual")
    click.echo(f"{individuals} in {pictures}. Wrote {output}")
    if doubted := len({row.individual for row in named if row.might_be}):
        click.echo(f"{doubted:,} might be another of them: see the column might_be.")
    for why, count in Counter(row.note for row in found.rows if row.note).most_common(5):
        click.echo(printable(f"{count:,} unidentified: {why}"))
    if len({row.flank for row in named} - {None}) > 1:
        click.echo("Left and right flanks cannot be matched, so an animal may be there twice.")


@click.command()
@click.argument("path", metavar="DATASET", type=options.PATH)
@options.bundle
@click.option("--split", metavar="NAME", help="Only these frames, such as test.")
@click.option(
    "--rounds", type=click.IntRange(1, 100), default=3, help="Draws of the enrolled views. [3]"
)
@images
@options.as_json
def identity(
    path: Path,
    bundle: Path | None,
    split: str | None,
    rounds: int,
    images: Path | None,
    as_json: bool,
) -> None:
    """Score identification on known individuals: verification, closed set and open set."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_station.identity.evaluation import evaluate_identity, known_subjects

    known = list(known_subjects(usable_frames(path, images, split), open_bundle(bundle)))
    show_figures(evaluate_identity(known, rounds), as_json)


@click.command()
@click.option("--annotations", type=click.IntRange(2, 100_000), default=4000, show_default=True)
@click.option("--individuals", type=click.IntRange(2, 100_000), default=470, show_default=True)
@click.option(
    "--accuracy",
    type=click.FloatRange(0.6, 1),
    default=1.0,
    show_default=True,
    help="How often the reviewer is right.",
)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--output", type=options.PATH, metavar="FILE.png", help="Plot the two.")
@options.as_json
def simulate(
    annotations: int,
    individuals: int,
    accuracy: float,
    seed: int,
    output: Path | None,
    as_json: bool,
) -> None:
    """Count a made-up population by LCA and by Graph ID, as a reviewer answers their questions."""
    from dataclasses import asdict

    from trapline_station.simulation.survey import draw_trials, run_trials

    if individuals > annotations:
        raise TraplineError("each individual needs an annotation, so there cannot be more of them")
    if output and output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise TraplineError(f"the output {output} must end in .png, .svg or .pdf")
    survey = run_trials(annotations, individuals, accuracy, seed)
    if output:
        draw_trials(survey, output)
    if as_json:
        click.echo(json.dumps(asdict(survey)))
        return
    click.echo(
        f"{counted(individuals, 'individual')}; the verifier decided {survey.decided:.1%} of pairs "
        f"alone. Lincoln-Petersen on the truth: {survey.true_estimate or 'none'}"
    )
    for name, steps in survey.trials.items():
        last = steps[-1]
        click.echo(
            f"{name:<9} {last.individuals:,} ({last.individuals / individuals - 1:+.1%}) after "
            f"{counted(last.questions, 'question')}; estimate {last.estimate or 'none'}"
        )
