"""The `allhands` command."""

import signal
import sys

from . import _native


def main() -> None:
    # Python's handlers would never run, and ranks would inherit what it ignores.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    sys.exit(_native.command(["allhands" if __name__ == "__main__" else sys.argv[0], *sys.argv[1:]]))


if __name__ == "__main__":
    main()
