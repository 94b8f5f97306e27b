"""How long a battery lasts, from what was measured and what must be assumed."""

from dataclasses import dataclass, field
from typing import Literal

from trapline_edge.config import PowerSettings
from trapline_edge.device.power import active_share

Origin = Literal["given", "measured", "assumed"]

# What each input means, and the value that stands in for it, with where that comes from.
INPUTS: dict[str, tuple[str, float | None, str]] = {
    "triggers": ("triggers a day", 50, ""),
    "frames": ("frames a trigger", 3, ""),
    "frames_per_second": ("frames a second", None, ""),
    "working_watts": ("W at work", 10.2, "an Orin Nano in its 15 W mode, under a small detector"),
    "idle_watts": ("W idle", 5.2, "an Orin Nano with its clocks locked"),
    "sleep_watts": ("W asleep", 0.5, "a guess: NVIDIA publishes no figure"),
    "wake_seconds": ("s to wake, connect and sleep", 60, "a guess: an AGX Orin boots in 43 s"),
    "other_watts": ("W for modem and camera", 0, "none"),
    "battery_wh": ("Wh of battery", 240, "12 V and 20 Ah"),
    "usable": ("of it usable", 0.8, "lithium iron phosphate; about 0.5 for lead"),
    "panel_watts": ("W of panel", 0, "none"),
    "sun_hours": ("hours of full sun a day", 3, "use the worst month's, and less under trees"),
    "panel_yield": ("of that stored", 0.7, "dirt, heat and the charger"),
}


@dataclass(frozen=True)
class Input:
    value: float
    meaning: str
    origin: Origin
    note: str = ""


@dataclass(frozen=True)
class Estimate:
    profile: str
    inputs: dict[str, Input]
    daily_wh: dict[str, float] = field(default_factory=dict)
    harvest_wh: float = 0.0
    days_without_sun: float = 0.0
    days: float | None = None
    """None if the panel gives more than the camera uses."""
    keeps_up: bool = True
    """Whether a day's frames fit in the time that it is awake."""


def estimate(
    settings: PowerSettings, given: dict[str, float], measured: dict[str, float], where: str
) -> Estimate:
    """`where` says on what `measured` was measured."""
    inputs = {}
    for name, (meaning, usual, why) in INPUTS.items():
        if name in given:
            inputs[name] = Input(given[name], meaning, "given")
        elif name in measured:
            inputs[name] = Input(measured[name], meaning, "measured", where)
        else:
            assert usual is not None
            inputs[name] = Input(usual, meaning, "assumed", why)
    value = {name: each.value for name, each in inputs.items()}

    active = 24 * active_share(settings)
    working = value["triggers"] * value["frames"] / value["frames_per_second"] / 3600
    if settings.profile == "solar":
        wakings = active * 3600 / (settings.wake_every + value["wake_seconds"])
        waking = wakings * value["wake_seconds"] / 3600
        most = min(wakings * settings.deadline / 3600, 24 - waking)
    else:
        waking, most = max(0, active - working), active
    working, keeps_up = min(working, most), working <= most
    resting = value["idle_watts" if settings.sleep_kind == "idle" else "sleep_watts"]
    daily = {
        "working": working * value["working_watts"],
        "awake and idle": waking * value["idle_watts"],
        "asleep": (24 - working - waking) * resting,
        "other loads": 24 * value["other_watts"],
    }
    used, stored = sum(daily.values()), value["battery_wh"] * value["usable"]
    harvest = value["panel_watts"] * value["sun_hours"] * value["panel_yield"]
    days = stored / (used - harvest) if used > harvest else None
    return Estimate(settings.profile, inputs, daily, harvest, stored / used, days, keeps_up)
