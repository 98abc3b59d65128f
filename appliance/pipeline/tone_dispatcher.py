"""Plays tones, and records whether they reached a speaker."""

from appliance.alerts.tones import ToneMixer
from appliance.records.enums import Tone
from appliance.records.events import ToneRecord
from appliance.records.frame_events import DisplayedFrame
from appliance.settings.schema import SoundSettings

ZERO_VOLUME_NOTICE = "Muted: sound.volume is 0"


class ToneDispatcher:
    """Sends the tones of each frame to `mixer`.

    Attributes:
        is_speaker_open: Whether the mixer's samples are being played. The daemon updates it.
    """

    def __init__(self, mixer: ToneMixer) -> None:
        self.is_speaker_open = True
        self._mixer = mixer
        self._is_alert_pending = False
        self._requested_tones: list[Tone] = []

    def request_tone(self, tone: Tone) -> None:
        """Add `tone` to the next `play_tones`."""
        self._requested_tones.append(tone)

    def update_alert(self, displayed: DisplayedFrame, is_audible: bool, is_moving: bool) -> None:
        """Request the polyp tone for an alert of `displayed`, if tones are on (`is_audible`).

        Unless the video `is_moving`, the tone waits for motion, for as long as there is a marker.
        """
        is_due = displayed.alert or (self._is_alert_pending and bool(displayed.markers))
        self._is_alert_pending = is_due and is_audible and not is_moving
        if is_due and is_audible and is_moving:
            self.request_tone("polyp")

    def play_tones(self, displayed: DisplayedFrame, sound: SoundSettings) -> list[ToneRecord]:
        """Play the requested tones with the `sound` settings. Return records for `displayed`."""
        tones, self._requested_tones = self._requested_tones, []
        has_speaker = self.is_speaker_open and sound.device != "none"
        records = []
        for tone in tones:
            self._mixer.play_tone(tone, sound.volume)
            is_sounded = has_speaker and (sound.volume > 0 or tone == "fault")
            records.append(ToneRecord(displayed.frame, displayed.time_us, tone, is_sounded))
        return records
