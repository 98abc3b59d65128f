"""The landmark state machine."""

from appliance.procedure.landmarks import LandmarkState


def apply_landmarks(*landmarks):
    """Return the state after `landmarks`, at the times 1, 2, 3 and so on."""
    state = LandmarkState()
    for time, landmark in enumerate(landmarks, 1):
        state.apply_landmark(landmark, time)
    return state


def test_next_segment_follows_the_order_of_withdrawal():
    sequence = ("caecum", "transverse", "left")
    next_segments = [apply_landmarks(*sequence[:count]).next_segment for count in range(4)]
    assert next_segments == [*sequence, None]


def test_repeated_caecum_discards_later_segments():
    state = apply_landmarks("start", "caecum", "transverse", "caecum")
    assert (state.times, state.segment) == ({"start": 1, "caecum": 4}, "caecum")


def test_start_discards_all_earlier_landmarks():
    state = apply_landmarks("caecum", "not-colonoscopy", "start")
    assert (state.times, state.segment, state.is_colonoscopy) == ({"start": 3}, None, True)


def test_scope_out_counts_only_if_it_is_the_latest_landmark():
    assert apply_landmarks("caecum", "scope out").scope_out_time == 2
    assert apply_landmarks("scope out", "scope in").scope_out_time is None
    state = apply_landmarks("start", "caecum")
    state.apply_landmark("scope out", 1)  # it is recorded some seconds after its time
    assert state.scope_out_time is None
