"""What makes a live camera keep a frame."""

import threading
from typing import Any, cast

import cv2
import numpy as np

from trapline_edge.config import SourceSettings
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.view import View
from trapline_edge.values import Floats

_CHANGED = 0.12
"""A step in log brightness, about 13%."""
_NOISE_MULTIPLE = 5
_FORGETTING = 0.25
_DEBOUNCE_MS = 50


class Motion:
    """Against a background that follows the scene, so that clouds and dusk trigger nothing."""

    def __init__(self, area: float) -> None:
        self._area = area
        self._background: Floats | None = None

    def sees(self, view: View) -> bool:
        light = view.light_between_captions()
        if self._background is None:
            self._background = light.copy()
        difference = light - self._background
        difference -= np.median(difference[::4, ::4])  # a change of exposure
        change = np.abs(difference)
        limit = max(_CHANGED, _NOISE_MULTIPLE * float(np.median(change[::4, ::4])))
        cv2.accumulateWeighted(light, self._background, _FORGETTING)
        return bool(np.count_nonzero(change > limit) >= self._area * change.size)


class Pir:
    """A sensor on a pin of the 40-pin header, high while something warm moves."""

    def __init__(self, pin: int) -> None:
        self._pin, self._rose = pin, threading.Event()
        try:
            from Jetson import GPIO

            self._gpio = gpio = cast(Any, GPIO)
            gpio.setmode(gpio.BOARD)
            gpio.setup(pin, gpio.IN)
            # An edge too, since a pulse can be shorter than the time between two frames.
            gpio.add_event_detect(pin, gpio.RISING, lambda _: self._rose.set(), _DEBOUNCE_MS)
        except Exception as error:  # off a Jetson, the import raises a bare Exception
            raise TraplineError(
                f"cannot use the PIR sensor on pin {pin}: {error}. It needs a Jetson, the `jetson` "
                "extra, and this user in the gpio group"
            ) from error

    def sees(self) -> bool:
        rose = self._rose.is_set()
        self._rose.clear()
        return rose or bool(self._gpio.input(self._pin))

    def close(self) -> None:
        self._gpio.cleanup(self._pin)


class Triggers:
    def __init__(self, settings: SourceSettings) -> None:
        self._settings, kinds = settings, settings.triggers
        self._motion = Motion(settings.motion_area) if "motion" in kinds else None
        self._pir = Pir(cast(int, settings.pir_pin)) if "pir" in kinds else None
        self._next_lapse = -float("inf") if "timelapse" in kinds else float("inf")
        self._until = -1.0

    def in_visit(self, view: View, now: float) -> bool:
        """From a trigger until `after` seconds have passed without another."""
        moved = self._motion and self._motion.sees(view)
        if (self._pir and self._pir.sees()) or moved:
            self._until = now + self._settings.after
        return now <= self._until

    def lapsed(self, now: float) -> bool:
        if due := now >= self._next_lapse:
            every = self._settings.timelapse_every
            on_time = self._next_lapse + every > now
            self._next_lapse = (self._next_lapse if on_time else now) + every
        return due

    def close(self) -> None:
        if self._pir:
            self._pir.close()
