"""Templates, and how they word numbers and times."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from trapline_station.identity.roster import label
from trapline_station.records.seconds import now
from trapline_station.web.access import AT_THE_KEYBOARD, Visit

_UNITS = ((86400 * 2, 86400, "d"), (3600 * 2, 3600, "h"), (60, 60, "min"))


def _ago(moment: datetime | None) -> str:
    if not moment:
        return "never"
    seconds = now() - moment.timestamp()
    for least, unit, name in _UNITS:
        if abs(seconds) >= least:
            amount = f"{abs(seconds) / unit:.0f} {name}"
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now"


def _figure(value: float | None, digits: int = 0) -> str:
    return "NA" if value is None else f"{value:,.{digits}f}"


def _share(value: float | None) -> str:
    """Never rounded to none or all, since either would be a claim."""
    if value is None:
        return "NA"
    return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"


def _shift(seconds: int) -> str:
    return f"{'−' if seconds < 0 else '+'}{timedelta(seconds=abs(seconds))}"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "figure": _figure,
    "share": _share,
    "shift": _shift,
    "individual": label,
    "clock": lambda moment: f"{moment:%Y-%m-%d %H:%M}" if moment else "",
}


def render(
    request: Request, visit: Visit | None, name: str, status: int = 200, **values: Any
) -> HTMLResponse:
    def query(**changes: object) -> str:
        """This page's own, with some of it changed."""
        merged = dict(request.query_params) | changes
        text = urlencode({key: value for key, value in merged.items() if value})
        return f"?{text}" if text else ""

    user = visit.user if visit else None
    shared = {"user": user, "logged_in": user not in (None, AT_THE_KEYBOARD), "query": query}
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(shared | values), status)
