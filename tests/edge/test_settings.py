import logging
import re

import pytest
from pydantic import BaseModel

from support.command import refusal, trapline
from trapline_edge.commands.init import TEMPLATE
from trapline_edge.config import Settings, load_settings
from trapline_edge.device import logs
from trapline_edge.errors import TraplineError


def keys_of(model, table=""):
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{name}.")
        else:
            yield table + name


def test_the_template_explains_every_setting_and_shows_true_defaults(tmp_path):
    table, comment, previous, explained = "", "", "", []
    for line in TEMPLATE.read_text("utf-8").splitlines():
        if line.startswith("["):
            table = line.strip("[]") + "."
        elif key := re.match(r"#(\w+) = ", line):
            explained.append(table + key[1])
            partner = {"certificate_file": "key_file", "key_file": "certificate_file"}.get(key[1])
            text = f"{table}{line[1:]}\n" + (f"{table}{partner} = 'a'\n" if partner else "")
            (file := tmp_path / "one.toml").write_text(text)
            if "example" not in comment:
                assert load_settings(file, {}).model_dump() == Settings().model_dump(), line
            load_settings(file, {})
        else:
            comment = comment + line if previous.startswith("# ") else line
        previous = line
    assert sorted(explained) == sorted(keys_of(Settings))


def test_init_writes_a_private_config_that_holds_what_was_asked(tmp_path):
    choices = ["--device", "ridge", "--zone", "Africa/Nairobi", "--link", "cellular"]
    trapline("init", *choices, "--source", 'Forêt "1"', cwd=tmp_path)
    settings = load_settings(file := tmp_path / "trapline.toml", {})
    assert (settings.device, settings.zone) == ("ridge", "Africa/Nairobi")
    assert (settings.link.profile, settings.power.profile) == ("cellular", "mains")
    assert (settings.source.location, settings.source.watch) == (f'{tmp_path}/Forêt "1"', True)
    assert file.stat().st_mode & 0o077 == 0
    assert "exists already" in refusal("init", cwd=tmp_path)
    assert "is not a zone" in refusal("init", "other.toml", "--zone", "Nairobi", cwd=tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('source.triggers = ["pir"]', "needs pir_pin"),
        ('source.location = "csi://0"\npower.profile = "solar"', "not a live camera"),
        ('power.active = ["6pm-6am"]', "not of the form '18:00-06:00'"),
        ("power.low = 5", "critical must not be more than low"),
        ("storage.quota = 20", "storage.quota"),
        ('link.profile = "satellite"\nbroker.payload = "json"', "use binary ones"),
        ('zone = "../../etc/passwd"', "is not a zone"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(TraplineError, match=re.escape(cause)):
        load_settings(tmp_path / "c.toml", {})


def test_the_log_is_bounded_and_says_what_it_left_out(tmp_path, monkeypatch):
    logger = logging.getLogger("trapline_edge.test")
    monkeypatch.setattr(logs, "_FILE_BYTES", 5000)
    with logs.bounded_log(tmp_path):
        for kind in range(20):
            for number in range(100):
                logger.warning(f"Trouble {kind} with %d.", number)
        monkeypatch.setattr(logs, "_WINDOW", 0)
        logger.warning("Trouble 0 with %d.", 100)
    assert sum(path.stat().st_size for path in tmp_path.glob("trapline.log*")) <= 10_000
    assert "with 100. (70 more like it were not logged.)" in (tmp_path / "trapline.log").read_text()
