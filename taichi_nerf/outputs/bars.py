"""What the progress bars of long tasks share."""

import sys


def seconds_between_redraws() -> float:
    return 0.2 if sys.stderr.isatty() else 10  # spare a cluster's log file
