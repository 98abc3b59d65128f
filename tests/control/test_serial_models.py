"""Installation of a model on a running appliance."""

import hashlib
import json
import os
import shutil

from appliance.detection.model_card import (
    SHIPPED_MODELS,
    SMALL_MODEL,
    get_card_path,
    read_model_card,
)


def write_model_variant(directory, name, **card_values):
    """Copy the small model with an unknown protobuf field appended, which changes only its hash."""
    weights = SHIPPED_MODELS[SMALL_MODEL].read_bytes() + b"\xfa\x7f\x01" + name[:1].encode()
    path = directory / f"{name}.onnx"
    path.write_bytes(weights)
    sha256 = hashlib.sha256(weights).hexdigest()
    card = json.loads(get_card_path(SHIPPED_MODELS[SMALL_MODEL]).read_text())
    get_card_path(path).write_text(json.dumps(card | card_values | {"sha256": sha256}))
    return path, sha256


def test_model_activates_between_procedures_and_is_restored_if_next_fails(appliance, tmp_path):
    first_path, first_sha256 = write_model_variant(tmp_path, "first")
    appliance.run_ctl("procedure", "start")
    assert appliance.run_ctl("model", first_path, "--sha256", first_sha256)["outcome"] == "waiting"
    assert appliance.run_ctl("reset", "detection", "--force")["outcome"] == "waiting"
    assert appliance.run_ctl("get", "model") == {"detection.model": "auto"}
    assert appliance.run_ctl("model")["model"] != first_sha256
    appliance.run_ctl("procedure", "end")
    appliance.wait_for_status(lambda status: status["model"] == first_sha256)
    working_model = appliance.saved_settings.detection.model

    drive = appliance.usb_mount_directory / "sdb1"
    drive.mkdir()
    second_path, second_sha256 = write_model_variant(drive, "second")
    shutil.copy(get_card_path(second_path), tmp_path)
    (appliance.state_directory.parent / "crash").write_text(second_sha256[:16])
    appliance.run_ctl("model", tmp_path / "second.onnx", "--sha256", second_sha256, "--on-stick")
    shutil.rmtree(drive)
    appliance.run_ctl("procedure", "end")
    appliance.wait_for_record(
        "changed", lambda record: (record.stage, record.origin) == ("rolled back", "the appliance")
    )
    appliance.wait_for_status(
        lambda status: status["model"] == first_sha256 and status["state"] != "off"
    )
    assert appliance.saved_settings.detection.model == working_model


def test_model_with_wrong_hash_or_failed_trial_is_not_installed(appliance, endowatch, tmp_path):
    original_settings = appliance.saved_settings
    wrong_answer = {"rows": [0], "logits": [[50, 50, 50, 50, 50]]}
    path, sha256 = write_model_variant(tmp_path, "wrong", known_answer=wrong_answer)
    command = (*appliance.serial_ctl, "model", path)
    assert endowatch(*command).is_refusal("--sha256")
    assert endowatch(*command, "--sha256", "0" * 64).is_refusal(f"expected {'0' * 64}")

    drive = appliance.usb_mount_directory / "sdb1"
    drive.mkdir()
    usb_command = (*command, "--sha256", sha256, "--on-stick")
    assert endowatch(*usb_command).is_refusal("no USB drive")
    (drive / path.name).write_bytes(b"something else")
    assert endowatch(*usb_command).is_refusal(f"expected {sha256}")
    os.truncate(drive / path.name, 129 << 20)
    assert endowatch(*usb_command).is_refusal("exceeds the limit")
    shutil.copy(path, drive)
    result = endowatch(*usb_command)
    shutil.rmtree(drive)
    assert result.exit_code == 1
    assert "known-answer" in result.stdout
    assert appliance.saved_settings == original_settings
    assert not list(appliance.state_directory.glob(f"models/{sha256[:16]}*"))


def test_set_accepts_shipped_model_names_but_no_path(appliance, endowatch):
    for name, path in SHIPPED_MODELS.items():
        appliance.run_ctl("set", f"detection.model={name}")
        appliance.wait_for_model(read_model_card(path).sha256)
    result = endowatch(*appliance.serial_ctl, "set", f"detection.model={path}")
    assert result.is_refusal("ctl model")
    appliance.run_ctl("set", "detection.model=auto")
    assert appliance.saved_settings.detection.model is None
