"""Fake kernel drivers, at the level of ioctls. The virtual bench tests the real drivers."""

import ctypes
import errno
import fcntl
import os
import struct
from dataclasses import dataclass, field

from appliance.devices import alsa, drm, kernel, v4l2_driver

FIRST_CONNECTOR_ID = 70


def raise_os_error(error_number):
    """Fail an ioctl with `error_number`."""
    raise OSError(error_number, os.strerror(error_number))


def get_enumerated_item(items, index):
    """Return `items[index]`, or fail as a driver does at the end of an enumeration."""
    if index >= len(items):
        raise_os_error(errno.EINVAL)
    return items[index]


@dataclass
class FakeCaptureDriver:
    """A V4L2 driver.

    Attributes:
        modes: Maps each FourCC to its sizes, and each size to its rates.
        signal: Makes it a bridge: (width, height, interlaced, pixel clock), or an error number.
        edid_block_count: The length of its EDID, or None if it does not support one.
        capabilities: Its V4L2 capability flags.
        applied_sizes: The size of each timing that has been set.
    """

    modes: dict
    signal: tuple | int | None = None
    edid_block_count: int | None = None
    capabilities: int = 0x1
    applied_sizes: list = field(default_factory=list)

    def handle_ioctl(self, code, data):
        """Execute the request `code` on the structure `data`."""
        index, fourcc, width, height = struct.unpack_from("I4sII", bytes(data).ljust(16))
        if code == v4l2_driver.QUERYCAP.code:
            struct.pack_into("16x32s40xI", data, 0, b"Grabber", self.capabilities)
        elif code == v4l2_driver.ENUM_FMT.code:
            data[44:48] = get_enumerated_item(list(self.modes), index)
        elif code == v4l2_driver.ENUM_FRAMESIZES.code:
            size = get_enumerated_item(list(self.modes[fourcc]), index)
            struct.pack_into(f"{1 + len(size)}I", data, 8, 1 if len(size) == 2 else 3, *size)
        elif code == v4l2_driver.ENUM_FRAMEINTERVALS.code:
            sizes = self.modes[fourcc]
            rates = sizes.get((width, height)) or next(iter(sizes.values()))
            interval_type = 1 if (width, height) in sizes else 2
            rate = get_enumerated_item(rates, index)
            struct.pack_into("3I", data, 16, interval_type, 100, round(100 * rate))
        elif code == v4l2_driver.QUERY_DV_TIMINGS.code:
            if not isinstance(self.signal, tuple):
                raise_os_error(self.signal or errno.ENOTTY)
            blanking = (88, 44, 148, *((2, 5, 15, 2, 5, 16) if self.signal[2] else (4, 5, 36)))
            struct.pack_into(f"=4x3I4xQ{len(blanking)}I", data, 0, *self.signal, *blanking)
        elif code == v4l2_driver.S_DV_TIMINGS.code:
            self.applied_sizes.append(struct.unpack_from("4xII", data))
        elif code == v4l2_driver.G_EDID.code:
            if self.edid_block_count is None:
                raise_os_error(errno.ENOTTY)
            struct.pack_into("I", data, 8, self.edid_block_count)


@dataclass
class FakeDisplayDriver:
    """The DRM driver `name`, with `connectors` of (type, [(width, height, rate[, flags]), ...])."""

    name: str
    connectors: list

    def handle_ioctl(self, code, data):
        """Execute the request `code` on the structure `data`."""

        def write_to_pointer(offset, content):
            ctypes.memmove(struct.unpack_from("Q", data, offset)[0], content, len(content))

        if code == drm.VERSION.code:
            write_to_pointer(24, self.name.encode())
        elif code == drm.GETRESOURCES.code:
            count = len(self.connectors)
            connector_ids = range(FIRST_CONNECTOR_ID, FIRST_CONNECTOR_ID + count)
            write_to_pointer(16, struct.pack(f"{count}I", *connector_ids))
            struct.pack_into("I", data, 40, count)
        elif code == drm.GETCONNECTOR.code:
            (connector_id,) = struct.unpack_from("I", data, 48)
            connector_type, modes = self.connectors[connector_id - FIRST_CONNECTOR_ID]
            write_to_pointer(8, b"".join(drm.MODE_INFO.pack(*(*mode, 0)[:4]) for mode in modes))
            struct.pack_into("I", data, 32, len(modes))
            struct.pack_into("II", data, 52, drm.CONNECTOR_TYPES.index(connector_type), 1)


@dataclass
class FakeSoundDriver:
    """The ALSA driver `name` for `card_id`. `jacks` maps control names to 1 if plugged in, or 0."""

    card_id: str
    name: str
    jacks: dict

    def handle_ioctl(self, code, data):
        """Execute the request `code` on the structure `data`."""
        if code == alsa.CARD_INFO.code:
            struct.pack_into("8x16s16s", data, 0, self.card_id.encode(), self.name.encode())
        elif (jack := kernel.decode_c_string(bytes(data[16:60]))) in self.jacks:
            struct.pack_into("q", data, 72, self.jacks[jack])
        else:
            raise_os_error(errno.ENOENT)


class FakeKernel:
    """Replaces /dev, /sys, /proc and `ioctl` through `monkeypatch`, with files below `root`.

    It starts with no devices and no desktop.
    """

    def __init__(self, root, monkeypatch):
        self.root = root
        self._drivers_by_inode = {}
        self.write_file("proc/asound/pcm")
        for name in ("DEV", "SYS", "PROC"):
            monkeypatch.setattr(kernel, name, root / name.lower())
        monkeypatch.setattr(fcntl, "ioctl", self._dispatch_ioctl)
        monkeypatch.delenv("DISPLAY", raising=False)
        monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)

    def write_file(self, relative_path, text=""):
        """Write `text` to `relative_path` below the root, and return the full path."""
        path = self.root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_capture_device(self, number, modes, **attributes):
        """Add /dev/video`number`, and return its `FakeCaptureDriver(modes, **attributes)`."""
        return self._add_node(f"video{number}", FakeCaptureDriver(modes, **attributes))

    def add_graphics_card(self, driver_name, *connectors):
        """Add a card, and return its `FakeDisplayDriver(driver_name, connectors)`."""
        for connector_type, modes in connectors:
            status = "connected" if modes else "disconnected"
            self.write_file(f"sys/class/drm/card1-{connector_type}-1/status", status + "\n")
        return self._add_node("dri/card1", FakeDisplayDriver(driver_name, list(connectors)))

    def add_sound_card(self, number, card_id, driver_name, streams, jacks=()):
        """Add card `number`, and return its `FakeSoundDriver(card_id, driver_name, jacks)`.

        `streams` maps device numbers to (title, direction).
        """
        with (self.root / "proc/asound/pcm").open("a") as listing:
            for device, (title, direction) in streams.items():
                print(f"{number:02}-{device:02}: {title} : {title} : {direction} 1", file=listing)
        driver = FakeSoundDriver(card_id, driver_name, dict(jacks))
        return self._add_node(f"snd/controlC{number}", driver)

    def _add_node(self, name, driver):
        self._drivers_by_inode[self.write_file(f"dev/{name}").stat().st_ino] = driver
        return driver

    def _dispatch_ioctl(self, descriptor, code, data):
        self._drivers_by_inode[os.fstat(descriptor).st_ino].handle_ioctl(code, data)
