"""The exceptions of the control protocol."""

from appliance.common.errors import EndowatchError


class ControlError(EndowatchError):
    """A control request failed."""


class RequestRejectedError(ControlError):
    """The appliance refused a request or could not execute it."""


class ProtocolError(ControlError):
    """A response or protocol version is not one that this release supports."""


class NoResponseError(ControlError):
    """No response arrived within the timeout. The request may have been executed."""


class ConnectionLostError(NoResponseError):
    """The port or the session no longer exists, so only a new connection can succeed."""
