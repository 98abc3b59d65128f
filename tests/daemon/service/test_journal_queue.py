from appliance.daemon.service.journal_queue import MAX_QUEUED_RECORDS, JournalQueue
from appliance.records.events import GapRecord, NoteRecord


def test_records_dropped_by_full_queue_become_one_gap():
    queue = JournalQueue()
    for _ in range(MAX_QUEUED_RECORDS + 3):
        queue.put_record(NoteRecord("mark", ""))
    for _ in range(MAX_QUEUED_RECORDS):
        assert queue.get_item(timeout_s=0)
    queue.report_dropped_records()
    queue.report_dropped_records()
    assert queue.get_item(timeout_s=0).item.record == GapRecord(frame_blocks=0, events=3)
    assert queue.is_empty()
