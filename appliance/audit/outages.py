"""The intervals in which the display or the speaker was not working."""

import math
import re
from dataclasses import dataclass

from appliance.audit.appliance_log import ApplianceEvent, ApplianceLog
from appliance.records.events import NoteRecord
from appliance.records.notes import SINK_TOPIC, SPEAKER_TOPIC

OUTAGE_STATES = {SINK_TOPIC: "no display", SPEAKER_TOPIC: "no sound"}
# Notes from release 0.1.0 have no `working` field. There, an error is a sentence or an exception.
DEVICE_NAME_PATTERN = re.compile(r"(gst|file):.+|\S+(?<!Error)", re.DOTALL)


@dataclass
class DeviceOutage:
    """One outage of a device.

    Attributes:
        event: The note that reported it.
        state: A value of `OUTAGE_STATES`.
        end_us: The monotonic time of the device's next note, or of the daemon's next startup.
        began_idle: It began between procedures.
        idle_duration_s: The time until it ended or a procedure opened, if that was in its run.
    """

    event: ApplianceEvent
    state: str
    cause: str
    end_us: float = math.inf
    began_idle: bool = False
    idle_duration_s: float | None = None


def _reports_failure(note: NoteRecord) -> bool:
    if note.working is None:
        return not DEVICE_NAME_PATTERN.fullmatch(note.text)
    return not note.working


def find_outages(appliance_log: ApplianceLog) -> list[DeviceOutage]:
    """Return the outages in `appliance_log`, in order of their start."""
    outages: list[DeviceOutage] = []
    active_outages: dict[str, DeviceOutage] = {}
    is_idle = True
    for event in appliance_log.events:
        record, (boot, now_us) = event.record, event.timestamp
        topic = record.topic if isinstance(record, NoteRecord) else ""
        for device, outage in list(active_outages.items()):
            start = outage.event.timestamp
            if start.boot != boot:
                del active_outages[device]
                continue
            if outage.idle_duration_s is None and (topic == device or record.kind == "opened"):
                outage.idle_duration_s = round((now_us - start.monotonic_us) / 1e6, 3)
            if topic == device or record.kind == "started":
                active_outages.pop(device).end_us = now_us
        if record.kind in ("opened", "closed"):
            is_idle = record.kind == "closed"
        if isinstance(record, NoteRecord) and topic in OUTAGE_STATES and _reports_failure(record):
            outage = DeviceOutage(event, OUTAGE_STATES[topic], record.text, began_idle=is_idle)
            active_outages[topic] = outage
            outages.append(outage)
    return outages
