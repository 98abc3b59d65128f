import errno
import threading
from typing import get_args

import pytest

from appliance.common.errors import InputError
from appliance.control.authentication import RefusalCounter
from appliance.control.errors import RequestRejectedError
from appliance.control.requests import AnyRequest, SelfTestRequest, StatusRequest
from appliance.control.responses import Response
from appliance.control.session import RequestOrigin
from appliance.daemon.service.components import create_dispatcher
from appliance.daemon.service.dispatcher import MAX_CONCURRENT_REQUESTS, RequestDispatcher

ORIGIN = RequestOrigin("a port")
SELF_TEST = SelfTestRequest(command="self-test")


def test_every_request_type_has_handler(components):
    assert create_dispatcher(components).request_types == set(get_args(AnyRequest))


@pytest.mark.parametrize(
    ("error", "expected_message", "is_logged"),
    [
        (InputError("invalid value"), "invalid value", False),
        (OSError(errno.EIO, "I/O error"), "the appliance's disk failed: I/O error", False),
        (KeyError("bug"), "internal error: KeyError('bug')", True),
    ],
)
def test_handler_error_becomes_counted_error_response(caplog, error, expected_message, is_logged):
    def raise_error(request, origin):
        raise error

    refusals = RefusalCounter(lambda: 0)
    dispatcher = RequestDispatcher(refusals)
    dispatcher.register_handler(SelfTestRequest, raise_error)
    assert str(dispatcher.dispatch_request(SELF_TEST, ORIGIN).exception(10)) == expected_message
    assert refusals.pop_due_counts() == {"`self-test` failed": 1}
    assert ("Traceback" in caplog.text) == is_logged


def test_blocked_handlers_are_limited_and_do_not_block_status():
    release = threading.Event()
    dispatcher = RequestDispatcher(RefusalCounter(lambda: 0))
    dispatcher.register_handler(SelfTestRequest, lambda *_: release.wait(10) and Response())
    dispatcher.register_handler(StatusRequest, lambda *_: Response())
    for _ in range(MAX_CONCURRENT_REQUESTS):
        dispatcher.dispatch_request(SELF_TEST, ORIGIN)
    with pytest.raises(RequestRejectedError, match="have not finished"):
        dispatcher.dispatch_request(SELF_TEST, ORIGIN)
    assert dispatcher.dispatch_request(StatusRequest(command="status"), ORIGIN).done()
    release.set()
