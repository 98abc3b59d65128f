"""Error handling for the tools. As in `endowatch`, bad input gives one line and exit status 2."""

import sys
from collections.abc import Callable

from appliance.common.errors import EndowatchError


def run_with_exit_status(function: Callable[[], int | None]) -> int:
    """Call `function`, and return its result, 0 for None, or 2 after printing an expected error."""
    try:
        return function() or 0
    except (EndowatchError, OSError) as error:
        print(*str(error).splitlines(), file=sys.stderr)
        return 2
