"""The `ctl` commands for the status, the clock, device tests and restarts."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from appliance.cli.common import JsonOption
from appliance.cli.ctl_common import (
    MODEL_TRIAL_TIMEOUT_S,
    ForceOption,
    get_connection,
    print_result,
)
from appliance.common.errors import InputError
from appliance.control.connection import ControlConnection
from appliance.control.errors import NoResponseError
from appliance.control.response_formatting import (
    format_clock,
    format_columns,
    format_self_test,
    format_status,
)
from appliance.control.responses import (
    DeviceTestResponse,
    RestartResponse,
    SelfTestResponse,
    SetClockResponse,
    StatusResponse,
)
from appliance.records.enums import Tone

WATCH_INTERVAL_S = 0.5
WATCH_RESPONSE_TIMEOUT_S = 2.0
TEST_TONES: list[Tone] = ["ready", "polyp", "fault"]
TONE_INTERVAL_S = 1.5


def _watch_status(connection: ControlConnection) -> None:
    from rich.live import Live
    from rich.text import Text

    with suppress(KeyboardInterrupt), Live(auto_refresh=False) as display:
        while True:
            try:
                status = connection.send_unsigned_request(
                    StatusResponse, "status", WATCH_RESPONSE_TIMEOUT_S
                )
                text = format_status(status)
            except NoResponseError as error:  # stale values must not look current
                text = f"NO RESPONSE: {error}"
                connection.close()
            display.update(Text(text), refresh=True)
            time.sleep(WATCH_INTERVAL_S)


def show_status(
    context: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh it until Ctrl-C.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the state of the appliance."""
    if watch and as_json:
        raise InputError("--json prints one document, so it cannot be used with --watch")
    connection = get_connection(context)
    if watch:
        _watch_status(connection)
    else:
        status = connection.send_unsigned_request(StatusResponse, "status")
        print_result(status, format_status(status), as_json)


def set_clock(context: typer.Context, as_json: JsonOption = False) -> None:
    """Send this computer's time, for the records. With the passphrase, it is trusted."""
    connection = get_connection(context)
    client = connection.get_client()
    if client.hello.salt and connection.load_passphrase("Passphrase, or Enter for none: "):
        client.derive_key()  # this is slow, so it precedes the reading of the clock
        response = connection.send_request(
            SetClockResponse, "clock", time_us=time.time_ns() // 1000
        )
    else:
        response = connection.send_unsigned_request(
            SetClockResponse, "clock", time_us=time.time_ns() // 1000
        )
    clocks = {"Before": response.before, "Now": response.clock}
    rows = [(title, format_clock(clock)) for title, clock in clocks.items() if clock]
    print_result(response, format_columns(rows), as_json)


def play_test_tones(
    context: typer.Context,
    tone: Annotated[Tone | None, typer.Argument()] = None,
    as_json: JsonOption = False,
) -> None:
    """Play one tone, or all three, between procedures."""
    tones = [tone] if tone else TEST_TONES
    for index, name in enumerate(tones):
        if index:
            time.sleep(TONE_INTERVAL_S)
        response = get_connection(context).send_request(DeviceTestResponse, "test-sound", tone=name)
    text = f"Played on {response.device}: {', '.join(tones)}."
    if response.device == "none":
        text = "Nothing was played, because sound.device is none."
    print_result(response.to_json_object() | {"tones": tones}, text, as_json)


def show_test_pattern(
    context: typer.Context,
    seconds: Annotated[int, typer.Option(min=1, max=120, help="The duration.")] = 10,
    as_json: JsonOption = False,
) -> None:
    """Show colour bars, between procedures."""
    response = get_connection(context).send_request(
        DeviceTestResponse, "test-picture", seconds=seconds
    )
    print_result(response, f"Colour bars are on {response.device} for {seconds} s.", as_json)


def run_self_test(context: typer.Context, as_json: JsonOption = False) -> int:
    """Check the source, display, speaker, model, journal, disk and clock."""
    response = get_connection(context).send_request(
        SelfTestResponse, "self-test", execution_timeout_s=MODEL_TRIAL_TIMEOUT_S
    )
    print_result(response, format_self_test(response), as_json)
    return 0 if response.ok else 1


def restart_daemon(
    context: typer.Context, force: ForceOption = False, as_json: JsonOption = False
) -> None:
    """Restart the daemon. The video is interrupted for a few seconds."""
    response = get_connection(context).send_request(RestartResponse, "restart", force=force)
    print_result(response, "The appliance is restarting.", as_json)
