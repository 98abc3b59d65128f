"""Logging configuration for the daemon and its child processes."""

import logging

# The logger of a module that runs with `python -m` is named `__main__`.
LOGGER_NAMES = ("appliance", "__main__")


def configure_logging() -> None:
    """Send this package's log records, from level INFO, to standard error.

    Only the message is written, because systemd adds the time and the process. Other libraries
    keep the default level, WARNING. A second call has no effect.
    """
    logging.basicConfig(format="%(message)s")
    for name in LOGGER_NAMES:
        logging.getLogger(name).setLevel(logging.INFO)
