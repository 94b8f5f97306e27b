"""Options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)
"""Unchecked, because Click's own complaints come with a usage text, and ours are one line."""

config = click.option("--config", type=PATH, metavar="FILE", help="Settings in TOML.")
bundle = click.option("--bundle", type=PATH, metavar="DIR", help="Models. [default: the starter]")
broker = click.option("--broker", metavar="URL", help="mqtt://HOST:PORT, or mqtts:// for TLS.")
unencrypted = click.option(
    "--unencrypted", is_flag=True, default=None, help="Allow mqtt:// beyond this computer."
)
state = click.option(
    "--state",
    type=PATH,
    metavar="DIR",
    help="The journal's folder; the same one resumes. "
    "[default with a broker: ~/.local/state/trapline/DEVICE]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
annotate = click.option(
    "--annotate",
    type=PATH,
    metavar="DIR",
    help="Write occupied frames with their boxes, and a contact sheet.",
)
