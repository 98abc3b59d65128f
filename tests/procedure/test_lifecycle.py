"""The rules that open and close a procedure."""

import pytest

from appliance.procedure.lifecycle import ProcedureLifecycle


def apply_observations(lifecycle, *observations):
    """Return `is_open` after each of `observations`, which are (time_s, in_body) pairs."""
    open_states = []
    for time_s, in_body in observations:
        lifecycle.update_state(in_body, time_s * 10**6)
        open_states.append(lifecycle.is_open)
    return open_states


def test_gap_under_two_minutes_continues_the_procedure():
    observations = (0, False), (10, True), (129, False), (129, True), (248, False), (250, False)
    expected = [False, True, True, True, True, False]
    assert apply_observations(ProcedureLifecycle(), *observations) == expected


def test_mute_ends_with_the_procedure():
    lifecycle = ProcedureLifecycle()
    apply_observations(lifecycle, (0, True))
    lifecycle.is_muted = True
    apply_observations(lifecycle, (60, False))
    assert lifecycle.is_muted
    apply_observations(lifecycle, (200, False), (300, True))
    assert not lifecycle.is_muted


def test_start_override_holds_the_procedure_open_until_auto():
    lifecycle = ProcedureLifecycle()
    lifecycle.set_override("start", 0)
    assert apply_observations(lifecycle, (1, False), (900, False)) == [True, True]
    lifecycle.set_override("auto", 900 * 10**6)
    assert apply_observations(lifecycle, (901, False), (1021, False)) == [True, False]


@pytest.mark.parametrize("observations", [[(3, False), (4, True)], [(8, True), (9, True)]])
def test_end_override_closes_the_procedure_and_expires_before_the_next(observations):
    lifecycle = ProcedureLifecycle()
    apply_observations(lifecycle, (0, True))
    lifecycle.set_override("end", 10**6)
    open_states = apply_observations(lifecycle, (1, True), (2, True), *observations)
    assert open_states == [False, False, False, True]
