import pytest

from onloc_edge.flight.retiming import observations_earlier
from onloc_edge.observation import Observation


def test_attitude_rates_and_height_move_together_and_a_lone_frame_stays():
    flown = [
        Observation(time_s, 100 + time_s, 0, -45, (350 + 20 * time_s) % 360, yaw_rate_dps=time_s)
        for time_s in (0.0, 1.0, 2.0, 10.0)
    ]
    moved = observations_earlier(flown, 0.25)
    assert [seen.rel_alt_m for seen in moved] == pytest.approx([99.75, 100.75, 101.75, 110])
    assert [seen.yaw_deg for seen in moved] == pytest.approx([345, 5, 25, 190])
    assert [seen.yaw_rate_dps for seen in moved] == pytest.approx([-0.25, 0.75, 1.75, 10])
    assert {seen.roll_rate_dps for seen in moved} == {None}
