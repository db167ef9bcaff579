"""The `factorflow` command."""

import signal
import sys
from pathlib import Path

from factorflow import _native


def main() -> int:
    """Run the command line, with Ctrl-C as it is in the Rust binary."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command_line(Path(sys.argv[0]).absolute(), sys.argv[1:])
