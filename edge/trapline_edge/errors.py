"""Errors that are the user's to put right."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class TraplineError(Exception):
    """Its message is one line that names the cause. The command prints it with no traceback."""


def explain(error: "ValidationError") -> str:
    """Pydantic's findings as one line."""
    findings = []
    for finding in error.errors()[:3]:
        key = ".".join(str(part) for part in finding["loc"])
        cause = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            findings.append(f"unknown key {key!r}")
        else:
            findings.append(f"{key}: {cause}" if key else cause)
    return "; ".join(findings)
