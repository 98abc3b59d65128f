"""The virtual bench: runs the installer and the systemd units on Debian's kernel under QEMU."""
