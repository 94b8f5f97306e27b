"""`trapline export` and `trapline import`."""

from pathlib import Path
from typing import Any, get_args

import click

from trapline_edge.commands.options import PATH
from trapline_edge.errors import TraplineError

_STAGES = click.Choice(["wic", "localizer", "labeler", "embedder"])
_output = click.option("--output", type=PATH, required=True, metavar="DIR", help="The new bundle.")


@click.command()
@click.argument("bundle", type=PATH, required=False)
@click.option("--target", type=click.Choice(["cpu", "jetson"]), required=True)
@_output
@click.option(
    "--precision",
    multiple=True,
    metavar="[STAGE=]fp32|fp16|int8",
    help="[default: fp16 on a Jetson; on a CPU, int8 for the localizer]",
)
@click.option(
    "--frames", type=PATH, metavar="DIR", help="Your frames, to calibrate and compare on."
)
@click.option(
    "--margin", type=click.FloatRange(0, 1), help="The most loss allowed. [default: 0.05]"
)
def export(
    bundle: Path | None,
    target: Any,
    output: Path,
    precision: tuple[str, ...],
    frames: Path | None,
    margin: float | None,
) -> None:
    """Export a bundle (by default the starter) for a CPU or a Jetson."""
    from trapline_edge.bundle.folder import open_bundle
    from trapline_edge.bundle.manifest import Precision
    from trapline_export.exporter import MARGIN, export_bundle

    source = open_bundle(bundle)
    precisions: dict[str, Any] = {}
    for choice in sorted(precision, key=lambda choice: "=" in choice):
        stage, _, value = choice.lower().rpartition("=")
        if value not in get_args(Precision):
            raise TraplineError(f"--precision {choice}: choose from fp32, fp16 and int8")
        precisions |= dict.fromkeys([stage] if stage else source.manifest.stages.present(), value)
    margin = MARGIN if margin is None else margin
    written, outcomes = export_bundle(source, target, output, precisions, frames, margin)
    for each in outcomes:
        click.echo(f"{each.stage:<10} {each.precision}  {each.note}")
    click.echo(f"Wrote bundle {written.id} to {output}")


@click.command("import")
@click.argument("model")
@_output
@click.option("--labels", metavar="FILE|A,B,C", help="Class names, in the model's order.")
@click.option("--weights", type=PATH, metavar="FILE", help="Yours, for timm: and torchvision:.")
@click.option(
    "--stage", type=_STAGES, help="wic makes a classifier the gate; embedder, any backbone."
)
@click.option("--base", type=PATH, metavar="DIR", help="Gives the other stages. [default: starter]")
@click.option("--without", metavar="STAGE", multiple=True, help="Leave out a stage of the base.")
@click.option("--size", metavar="WIDTHxHEIGHT", help="The input, where the model does not fix it.")
@click.option(
    "--normalise",
    type=click.Choice(["unit", "imagenet", "raw"]),
    help="What an ONNX graph takes: 0 to 1, ImageNet's mean and deviation, or 0 to 255.",
)
@click.option("--threshold", type=float, help="The cut for reporting, naming or matching.")
@click.option("--licence", help="For the manifest, where the model does not state it.")
@click.option("--trust-pickle", is_flag=True, help="Convert a .pt file, which runs the code in it.")
def import_(
    model: str, output: Path, base: Path | None, without: tuple[str, ...], **options: Any
) -> None:
    """Wrap an outside model as a stage of a bundle.

    MODEL is a file (.onnx, or a YOLO .pt), timm:NAME, hf:REPO_OR_FOLDER, torchvision:NAME, or one
    of mdv5a, mdv5b, mdv1000-redwood, mdv1000-larch, mdv1000-sorrel, mdv1000-spruce,
    mdv6-yolov10-c, mdv6-apa-rtdetr-c and speciesnet.
    """
    from trapline_export.importing.importer import import_model
    from trapline_export.importing.source import Request

    written = import_model(Request(model, **options), output, base, without)
    for name, stage in written.manifest.stages.present().items():
        click.echo(f"{name:<10} {stage.architecture}, {stage.licence}")
    click.echo(f"Wrote bundle {written.id} to {output}")
