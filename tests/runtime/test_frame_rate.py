"""Every frame is located while the computer keeps up, and none goes stale when it does not."""

import numpy as np

from onloc_edge.runtime.frame_rate import FrameRate
from tests.runtime_bench import STEP_S, Bench

FRAME_S = 2 * STEP_S


def fast_camera(tmp_path):
    bench = Bench(tmp_path)
    bench.frame_s, bench.latency_s = FRAME_S - 0.001, 0.005
    return bench.airborne()


def times_s(bench, since_s):
    return [each.verdict.time_s for each in bench.results if each.verdict.time_s > since_s]


def test_frames_queue_behind_one_that_outlasts_their_interval(tmp_path):
    bench = fast_camera(tmp_path)
    since_s = bench.now_s
    for _ in range(5):
        bench.latency_s = 1.5 * FRAME_S
        bench.run(FRAME_S)
        bench.latency_s = 0.005
        bench.run(7 * FRAME_S)
    assert np.allclose(np.diff(times_s(bench, since_s)), FRAME_S)


def test_a_slow_computer_skips_frames_and_its_positions_stay_fresh(tmp_path):
    bench = fast_camera(tmp_path)
    bench.latency_s = 2 * FRAME_S
    since_s = bench.run(4)
    assert len(times_s(bench, since_s)) < 0.6 * 4 / FRAME_S
    assert bench.now_s - bench.results[-1].verdict.time_s < 0.4


def test_the_summary_counts_the_frames_since_the_first_position(tmp_path):
    bench, rate = fast_camera(tmp_path), FrameRate()
    assert rate.summary() is None
    for result in bench.results[-11:]:
        rate.add(result)
    assert rate.summary() == "located 10 frames in 0.40 s"
