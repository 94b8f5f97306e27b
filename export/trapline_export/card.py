"""The tables that every model card has."""

from collections.abc import Iterable, Mapping, Sequence

from trapline_export.writer import StageDraft


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(str(cell).split()).replace("|", "\\|") for cell in line) + " |"
        for line in lines
    )


def stages_table(stages: Mapping[str, StageDraft]) -> str:
    rows = [
        (
            name,
            stage.facts.architecture,
            "{}×{}".format(*stage.facts.input_sizes[0]),
            stage.facts.threshold,
            stage.facts.licence,
        )
        for name, stage in stages.items()
    ]
    return table(("Stage", "Network", "Usual input", "Threshold", "Licence"), rows)


def credits_table(stages: Mapping[str, StageDraft]) -> str:
    credits = dict.fromkeys(each for stage in stages.values() for each in stage.facts.credits)
    return table(("Work", "By", "Licence"), [(c.title, c.authors, c.licence) for c in credits])
