"""Long-running tests of the daemon under faults.

`python -m tools.soak_test` simulates a working day, and `python -m tools.soak_test.fault_test`
checks the time limits in real time.
"""
