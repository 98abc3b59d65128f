from appliance.daemon.service.usb_enrolment import EnrolledDrives, save_enrolled_drives


def test_invalid_file_is_kept_and_a_valid_file_is_replaced(tmp_path):
    (tmp_path / "sticks.json").write_text('{"format": "2"}')
    for label in ("blue", "red"):
        save_enrolled_drives(tmp_path, EnrolledDrives(labels={"digest": label}))
    assert {path.name for path in tmp_path.iterdir()} == {"sticks.json", "sticks-set-aside.json"}
    assert (tmp_path / "sticks-set-aside.json").read_text() == '{"format": "2"}'
