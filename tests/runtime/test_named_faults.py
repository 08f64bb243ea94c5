"""A fault that the localizer names reaches the pilot, even while positions go on."""

import pytest

from onloc_edge.localizer.verdict import Fault
from tests.runtime_bench import Bench


@pytest.mark.parametrize("fault", [Fault.WRONG_TILT, Fault.MAP_SEAM])
def test_the_pilot_and_the_log_are_told(tmp_path, caplog, fault):
    flown = Bench(tmp_path).airborne()
    assert not flown.said("fault")
    flown.localizer.faults = (fault,)
    flown.run(1)
    text = f"fault: {fault.value.replace('_', ' ')}"
    assert flown.said(text) and caplog.messages.count(text) == 1
    assert flown.autopilot.failsafe is None
