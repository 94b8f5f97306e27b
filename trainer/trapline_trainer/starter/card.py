"""The starter's model card."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from string import Template

from trapline_export.card import credits_table, stages_table, table
from trapline_export.writer import StageDraft
from trapline_trainer.starter.taxa import StarterTaxa


def model_card(
    stages: Mapping[str, StageDraft],
    names: StarterTaxa,
    frame_count: int,
    figures: Mapping[str, str],
    notice: str,
) -> str:
    named = ", ".join(names.taxa[taxon].name for taxon in names.class_taxa[1:])
    return Template(Path(__file__).with_suffix(".md").read_text("utf-8")).substitute(
        frame_count=f"{round(frame_count, -2):,}",
        stages=stages_table(stages),
        names=textwrap.fill(f"{named[0].upper()}{named[1:]}.", 100),
        figures=table(("Stage", "On frames that it never saw"), figures.items()),
        credits=credits_table(stages),
        notice=textwrap.indent(notice.strip(), "    "),
    )
