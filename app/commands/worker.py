"""`turnstep worker`: the process that a deployment runs."""

import signal
import sys


def worker() -> None:
    """Serve conversations, selections and actions until SIGTERM. Settings come from the environment."""
    # A container's first process ignores a signal that it has no handler for, and the import takes a moment.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from turnstep.worker import main

    main()
