"""Procedure commands and device tests on a running appliance."""


def test_commands_take_effect_and_device_tests_are_refused_in_procedure(appliance, endowatch):
    appliance.run_ctl("procedure", "start")
    assert appliance.run_ctl("mute")["muted"] is True
    assert appliance.run_ctl("unmute")["muted"] is False
    assert appliance.run_ctl("pause")["state"] == "paused"
    assert appliance.run_ctl("resume")["state"] != "paused"
    for command in ("test-sound", "test-picture", "restart"):
        assert endowatch(*appliance.serial_ctl, command).is_refusal("a procedure is running")

    def read_all_tones():
        idle_tones = [record.tone for record in appliance.read_records("tone")]
        return idle_tones + appliance.daemon.read_tones()

    appliance.run_ctl_between_procedures("test-sound", "polyp")
    appliance.daemon.wait_until(lambda: "polyp" in read_all_tones())


def test_self_test_passes_working_components(appliance):
    checks = {check["check"]: check for check in appliance.run_ctl("self-test")["checks"]}
    assert all(checks[name]["ok"] for name in ("source", "display", "model", "journal"))


def test_mark_executes_procedure_events_and_stores_other_text_as_note(appliance, endowatch):
    mark_command = (*appliance.serial_ctl, "mark")
    appliance.run_ctl("procedure", "end")
    appliance.run_ctl("procedure", "start")
    assert appliance.run_ctl("status")["withdrawal_s"] is None
    assert appliance.run_ctl("mark", "Cecum", "reached")["segment"] == "right"
    assert appliance.run_ctl("mark", "next-segment")["segment"] == "transverse"
    assert ", left" in endowatch(*mark_command, "segment").stdout
    assert endowatch(*mark_command, "segment").is_refusal("last segment")
    assert "as a note" in endowatch(*mark_command, "caecum", "was", "hard").stdout
    status = appliance.run_ctl("mark", "not", "a", "colonoscopy")
    assert (status["state"], status["cause"]) == ("paused", "not a colonoscopy")
    assert endowatch(*appliance.serial_ctl, "resume").is_refusal("not a colonoscopy")
    status = appliance.run_ctl("mark", "end")
    assert (status["in_procedure"], status["colonoscopy"], status["segment"]) == (False, True, None)
