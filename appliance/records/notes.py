"""Topics and texts of the notes that readers compare. They are stored: never reword them."""

from appliance.records.events import NoteRecord

COMMAND_TOPIC = "order"  # The text is the `ProcedureCommand` that was executed.
CONTROL_TOPIC = "control"
DAEMON_TOPIC = "daemon"
JOURNAL_TOPIC = "journal"
MODEL_TOPIC = "model"
PASSPHRASE_TOPIC = "passphrase"
SINK_TOPIC = "sink"
SPEAKER_TOPIC = "speaker"
USB_DRIVE_TOPIC = "stick"
USER_NOTE_TOPIC = "mark"  # Free text from `ctl mark`.

DAEMON_STOPPED_NOTE = NoteRecord(DAEMON_TOPIC, "stopped")
MUTE_NOTE = NoteRecord(COMMAND_TOPIC, "mute")
UNMUTE_NOTE = NoteRecord(COMMAND_TOPIC, "unmute")


def create_file_lost_note(procedure_number: int) -> NoteRecord:
    """Return the note that the file of the open procedure `procedure_number` was lost."""
    text = f"the file of procedure {procedure_number} was lost while it was open"
    return NoteRecord(JOURNAL_TOPIC, text)
