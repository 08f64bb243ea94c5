"""At a high frame rate a search runs beside tracking, and its result is carried on."""

from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Status
from tests.localizer.world import CAMERA, error_m, fly, locate
from tests.toy_model import ToyEngine


class BlindAtFirst(ToyEngine):
    """The first search, which holds everything up, finds nothing."""

    is_blind = True

    def embed_views(self, frame_bgr, camera, windows):
        return super().embed_views(frame_bgr * (not self.is_blind), camera, windows)


class Lazy:
    """Does a job only when its result is asked for, and notes when that was."""

    def __init__(self):
        self.frame, self.asked_at = 0, []

    def submit(self, job):
        future, submitted = Future(), self.frame

        def result():
            self.asked_at.append((submitted, self.frame))
            return job()

        future.result = result
        return future


@pytest.fixture(scope="module")
def cruise():
    return fly(14, rate_hz=5, speed_mps=15)


def flown(town_area, cruise, executor):
    engine, verdicts = BlindAtFirst(), []
    settings = LocalizerSettings(map_sigma_m=0)
    localizer = Localizer(town_area, engine, CAMERA, settings, executor=executor)
    for number, shot in enumerate(cruise):
        if isinstance(executor, Lazy):
            executor.frame = number
        verdicts += locate(localizer, [shot])
        engine.is_blind = False
    return verdicts


def test_velocities_go_on_during_a_search_whose_place_is_then_carried_on(town_area, cruise):
    verdicts = flown(town_area, cruise, lazy := Lazy())
    ((submitted, asked),) = lazy.asked_at
    assert asked - submitted >= 4
    assert all(each.velocity and not each.position for each in verdicts[submitted:asked])
    assert verdicts[asked].status is Status.FIX
    assert error_m(verdicts[asked], cruise[asked]) < 4


def test_a_thread_changes_no_result(town_area, cruise):
    with ThreadPoolExecutor(1) as pool:
        beside = flown(town_area, cruise, pool)
    alone = flown(town_area, cruise, None)
    assert [each.status for each in beside] == [each.status for each in alone]
    assert beside[-1].position.lat_deg == alone[-1].position.lat_deg
