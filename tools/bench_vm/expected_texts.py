"""Parts of the product's messages that scenarios match, where there is no JSON key or constant.

A unit test checks that each still occurs in the product, so that a reworded message fails at once.
"""

CONSOLE_NOTICE = "DETECTION OFF"
CORRUPT_KIT = "Copy the kit again"
NO_SIGNAL = "no HDMI signal"
NO_MONITOR = "no monitor on "
PEDAL_DISCONNECTED = "not plugged in"
SETTINGS_APPLIED = "in force"
EXPORT_RESUMED = "The connection was lost"
USB_DESTINATION = "the USB drive "
