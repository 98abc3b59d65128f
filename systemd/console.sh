#!/bin/sh
# Print the notice that is visible whenever the daemon does not control the monitor. It is redrawn
# every second, because boot messages overwrite it and some drivers discard the console's contents.
notice='

    ████   █████  █████  █████   ████  █████  ███   ███   █   █
    █   █  █        █    █      █        █     █   █   █  ██  █
    █   █  ████     █    ████   █        █     █   █   █  █ █ █
    █   █  █        █    █      █        █     █   █   █  █  ██
    ████   █████    █    █████   ████    █    ███   ███   █   █

      ██████    ██████████  ██████████
    ██      ██  ██          ██
    ██      ██  ████████    ████████
    ██      ██  ██          ██
      ██████    ██          ██

    DETECTION OFF. Endowatch is not running. Use the main monitor.

    Technician: press Alt+F2 to log in, then run: sudo endowatch doctor'

# Select UTF-8, disable blanking, hide the cursor, set white on red, and clear the screen.
escape_sequences='\033%%G\033[9;0]\033[?25l\033[1;37;41m\033[H\033[J'

while printf "$escape_sequences%s" "$notice"; do
    sleep 1
done
