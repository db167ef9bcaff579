"""Progress on one line of a terminal or a notebook, and the library's messages through `logging`."""

import logging
import sys
import time

_LOGGER = logging.getLogger("factorflow")
_LEVELS = {"ERROR": logging.ERROR, "WARN": logging.WARNING}
# A call that takes fewer seconds than this shows nothing.
_PATIENCE = 0.5
_WIDTH = 79


class Display:
    """The native half makes one for each call, and lets it show ten times a second."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._line = ""

    def show(self, lines: list[str], status: tuple[str, int, int | None, str] | None) -> None:
        """Log the lines, and draw the status. There is none once the call is over."""
        for line in lines:
            self._draw("")
            level, _, message = line.strip().partition(" ")
            _LOGGER.log(_LEVELS.get(level, logging.INFO), "%s", message)
        seconds = time.monotonic() - self._start
        if status is None:
            self._draw("")
        elif seconds > _PATIENCE and _is_watched():
            task, done, total, remark = status
            count = f" {done:,}/{total:,}" if total and done < total else ""
            self._draw(f"{int(seconds) // 60}:{int(seconds) % 60:02} {task or 'working'}{count} {remark}"[:_WIDTH])

    def _draw(self, line: str) -> None:
        if line != self._line:
            sys.stderr.write("\r" + line.ljust(len(self._line)) + ("" if line else "\r"))
            sys.stderr.flush()
            self._line = line


def _is_watched() -> bool:
    return sys.stderr is not None and ("ipykernel" in sys.modules or sys.stderr.isatty())
