"""The closing summary of a run."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from trapline_edge.capture.video import is_video
from trapline_edge.reports.wording import counted, printable, subject
from trapline_edge.taxonomy import LookUp
from trapline_edge.telemetry.messages import Report
from trapline_edge.telemetry.wire import encode
from trapline_edge.values import Burst, Failure

if TYPE_CHECKING:
    from trapline_edge.telemetry.courier import Traffic

_FAILURES_SHOWN = 10
_SUBJECTS_SHOWN = 8


@dataclass
class Summary:
    frames: int = 0
    """Every picture and video in the source, read or not."""
    empties: int = 0
    events: int = 0
    """Made by this run."""
    earlier_events: int = 0
    resumed: int = 0
    """Frames that an earlier run read."""
    judged_otherwise: int = 0
    """Resumed frames that another bundle or threshold judged."""
    picture_bytes: int = 0
    """Of the frames that this run read."""
    wire_bytes: int = 0
    """What its events take in the binary format."""
    failures: list[Failure] = field(default_factory=list)
    subjects: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    traffic: "Traffic | None" = None
    """None without a broker."""
    runtime: str | None = None
    """None where there is no TensorRT to speak of."""
    waiting: int = 0
    state: Path | None = None
    untrusted: int = 0
    """Events whose clock was unset or had jumped."""
    dropped: int = 0
    """Of a live camera's triggered frames, because the loop was behind."""
    _videos: dict[str, str] = field(default_factory=dict, repr=False)
    _last_resumed: str | None = field(default=None, repr=False)

    def add(self, result: Burst | Failure, signature: str, look_up: LookUp) -> None:
        if isinstance(result, Failure):
            if self._videos.get(result.file) != "failed":
                self.failures.append(result)
            self._count(result.file, is_video(result.file), "failed")
            return
        known = self.frames
        for frame, finding in result.findings:
            self._count(
                frame.file, bool(frame.frame_rate), "occupied" if finding.detections else ""
            )
            first = frame.number in (None, 0)
            self.picture_bytes += frame.byte_count * (first and not result.resumed)
        if result.resumed:
            self.resumed += self.frames - known
            self.judged_otherwise += (self.frames - known) * (result.signature != signature)
            if result.event and result.event_id != self._last_resumed:  # it may come in two pages
                self.earlier_events, self._last_resumed = self.earlier_events + 1, result.event_id
        elif result.event:
            self.events += 1
            self.untrusted += not result.event.time_trusted
            self.wire_bytes += len(encode(Report(0, self.events, result.event)))
            self.subjects.update(
                subject(each.kind, look_up(result.bundle, each.taxon))
                for each in result.event.sightings
            )

    def _count(self, file: str, video: bool, verdict: str) -> None:
        """A video counts once, and is empty only if all of it was read and is."""
        earlier = self._videos.get(file) if video else None
        self.frames += earlier is None
        self.empties += (not (verdict or earlier)) - (earlier == "")
        if video:
            self._videos[file] = "failed" if earlier == "failed" else verdict or earlier or ""

    def lines(self) -> list[str]:
        rows = [
            ("Frames", self._frames()),
            ("Empties", f"{self.empties:,}"),
            ("Events", self._events()),
            ("Failures", f"{len(self.failures):,}"),
            *(("", f"{each.file}: {each.cause}") for each in self.failures[:_FAILURES_SHOWN]),
        ]
        if len(self.failures) > _FAILURES_SHOWN:
            rows.append(
                ("", f"and {len(self.failures) - _FAILURES_SHOWN:,} more, listed by --output")
            )
        if self.passed_over:
            kinds = ", ".join(
                f"{n:,} {end or 'other'}" for end, n in self.passed_over.most_common(6)
            )
            rows.append(("Not read", f"files that are neither pictures nor videos: {kinds}"))
        if self.dropped:
            rows.append(
                ("Dropped", f"{counted(self.dropped, 'frame')}, to keep up with the camera")
            )
        if self.untrusted:
            events = counted(self.untrusted, "event")
            rows.append(("Clock", f"unset or jumped for {events}, whose time is marked untrusted"))
        if self.runtime:
            rows.append(("Runtime", self.runtime))
        rows.append(("Sent", self._sent()))
        if self.waiting and self.state:
            cause = self.traffic and self.traffic.trouble
            why = f" ({cause})" if cause else ""
            waiting = f"{counted(self.waiting, 'event')}{why}"
            rows.append(("Waiting", f"{waiting}, kept in {self.state} for the next run"))
        if self.judged_otherwise:
            stale = f"{counted(self.judged_otherwise, 'frame')} kept the results"
            rows.append(
                ("Note", f"{stale} of another bundle or threshold; a new --state redoes them")
            )
        return [printable(f"{title:<9} {text}") for title, text in rows]

    def _frames(self) -> str:
        videos = f" ({counted(len(self._videos), 'video')})" if self._videos else ""
        text = f"{self.frames:,}{videos} in {self.seconds:.1f} s"
        return f"{text}, {self.resumed:,} of them read by an earlier run" if self.resumed else text

    def _events(self) -> str:
        shown = self.subjects.most_common(_SUBJECTS_SHOWN)
        names = [f"{count:,} {name}" for name, count in shown]
        names += ["…"] * (len(self.subjects) > len(shown))
        text = f"{self.events:,} ({', '.join(names)})" if names else "0"
        return f"{text} new, {self.earlier_events:,} earlier" if self.earlier_events else text

    def _sent(self) -> str:
        pictures = f"against {decimal(self.picture_bytes)} of JPEG"
        if not self.traffic:
            size = counted(self.wire_bytes, "byte")
            return f"nothing (no --broker); the events take {size}, {pictures}"
        events = f"{self.traffic.event_bytes:,} in {counted(self.traffic.events, 'event')}"
        return f"{counted(self.traffic.payload_bytes, 'byte')} ({events}), {pictures}"
