"""`trapline bench`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from trapline_edge.commands import options


@click.command()
@click.argument("source", type=options.PATH, required=False)
@options.config
@options.bundle
@click.option("--runtime", type=click.Choice(["auto", "cpu"]), help="cpu leaves TensorRT unused.")
@click.option("--seconds", type=click.FloatRange(0, 3600), default=10.0, show_default=True)
@options.as_json
def bench(
    source: Path | None,
    config: Path | None,
    bundle: Path | None,
    runtime: str | None,
    seconds: float,
    as_json: bool,
) -> None:
    """Measure speed, memory and energy on this machine."""
    from trapline_edge.config import load_settings
    from trapline_edge.device.bench import run_bench

    settings = load_settings(config, {"bundle": bundle, "runtime.use": runtime})
    result = run_bench(settings, source, seconds)
    if as_json:
        click.echo(json.dumps(asdict(result), indent=1))
        return
    energy = "not measured: this machine has no VDD_IN power monitor"
    if result.joules_per_frame is not None:
        energy = (
            f"{result.joules_per_frame:.3f} J a frame, at {result.watts:.1f} W "
            f"({result.idle_watts:.1f} W idle)"
        )
    rows = {
        "Runtime": result.runtime,
        "Bundle": result.bundle,
        "Frames": f"{result.frames:,} ({result.occupied:,} occupied) from {result.source}",
        **{
            f"  {name}": f"{each.median_ms:5.1f} ms, worst {each.worst_ms:.1f}"
            for name, each in result.latency.items()
        },
        "Whole loop": f"{result.frames_per_second:.1f} frames a second, "
        f"{result.cpu_ms_per_frame:.1f} ms of CPU a frame",
        "Memory": f"{result.peak_memory_mb:.0f} MB at peak, without what a GPU holds",
        "Energy": energy,
    }
    click.echo("\n".join(f"{title:<12} {text}" for title, text in rows.items()))
