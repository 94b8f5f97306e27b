"""Words and numbers as people read them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # commands use this module, and their help must not wait for NumPy
    from trapline_edge.taxonomy import Name
    from trapline_edge.values import Kind


def subject(kind: "Kind", name: "Name | None") -> str:
    return name.name if name else kind.word


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """A file's name can hold anything, and must not drive the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
