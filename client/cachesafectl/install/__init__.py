"""Planning `install` and `uninstall`: plugin copies, pins and systemd units."""
