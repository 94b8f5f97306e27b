"""The tables that every model card has."""

from collections.abc import Iterable, Mapping, Sequence

from trapline_edge.bundle.folder import Bundle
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
            getattr(stage.facts, "threshold", ""),
            stage.facts.licence,
        )
        for name, stage in stages.items()
    ]
    return table(("Stage", "Network", "Usual input", "Threshold", "Licence"), rows)


def credits_table(stages: Mapping[str, StageDraft]) -> str:
    credits = dict.fromkeys(each for stage in stages.values() for each in stage.facts.credits)
    return table(("Work", "By", "Licence"), [(c.title, c.authors, c.licence) for c in credits])


def derived_card(
    title: str, story: str, stages: Mapping[str, StageDraft], base: Bundle | None
) -> str:
    """The base's card follows whole, since it carries notices that must travel with its weights."""
    parts = [f"# {title}", story, stages_table(stages), credits_table(stages)]
    if base:
        older = (base.folder / base.manifest.card).read_text("utf-8")
        parts += ["It was made from the bundle that is described below.", older.rstrip()]
    return "\n\n".join(parts) + "\n"
