"""Long calls leave the host as it was, and in control."""

import _thread
import io
import logging
import pathlib
import signal
import sys
import threading
import time

import numpy as np
import pytest

import factorflow


@pytest.fixture(autouse=True)
def _listening():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt_when(ready):
    """It needs the GIL, so a call that kept that would never be stopped."""

    def watch():
        while not ready():
            time.sleep(0.01)
        _thread.interrupt_main()

    threading.Thread(target=watch, daemon=True).start()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_ctrl_c_saves_a_run_that_then_resumes_to_the_same_bytes(rows, monkeypatch, caplog):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    caplog.set_level(logging.INFO, "factorflow")
    keys = {"train.steps": 400, "train.save_every": 400}
    interrupt_when(lambda: "/400 (flow" in terminal.getvalue())
    with pytest.raises(KeyboardInterrupt):
        factorflow.train("smoke", rows[0], "stopped", set=keys)
    assert "training the main stage" in caplog.text and terminal.getvalue().endswith(" \r")
    assert 0 < factorflow.load("stopped").step < 400
    runs = [factorflow.train("smoke", rows[0], out, set=keys) for out in ("stopped", "unbroken")]
    weights = [pathlib.Path(run.folder, f"checkpoints/step-{run.step:08}/weights.safetensors") for run in runs]
    assert weights[0].read_bytes() == weights[1].read_bytes()
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert np.float32(1e-38) / np.float32(100) > 0


def test_ctrl_c_stops_a_score_that_would_take_hours(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    draw = np.random.default_rng(0)
    interrupt_when(lambda: "working" in terminal.getvalue())
    with pytest.raises(KeyboardInterrupt):
        factorflow.score(draw.normal(size=(4000, 40)), draw.integers(100, size=(4000, 3)), "dci", repeats=1000)
