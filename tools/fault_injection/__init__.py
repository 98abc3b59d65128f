"""A daemon whose faults are injected through its constructors, for `DaemonHarness`."""
