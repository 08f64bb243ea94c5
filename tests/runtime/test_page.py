"""The live page, from `run` to a browser. Each test waits for its event, so load only slows it."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from onloc_edge.area.area import Area
from onloc_edge.errors import InputError
from onloc_edge.flight.writer import FlightWriter
from onloc_edge.geometry.camera import Camera
from onloc_edge.geometry.plane import Grid
from onloc_edge.localizer.settings import Calibration
from onloc_edge.localizer.verdict import Fault
from onloc_edge.observation import Observation
from onloc_edge.page.map_tiles import MapTiles
from onloc_edge.page.site import Site
from onloc_edge.page.update import Update
from onloc_edge.runtime.page_feed import PageFeed
from onloc_edge.runtime.page_pictures import PagePictures
from onloc_edge.runtime.page_status import PageStatus
from onloc_edge.runtime.run import run
from onloc_edge.runtime.situation import Glance, Situation
from tests.browser import chromium, page  # noqa: F401
from tests.live_rig import LENS, circle, flying, wait_for
from tests.runtime_bench import DARK, LIT
from tests.simulators import free_port
from tests.stand_in_autopilot import State

MARKUP = "<img src=x onerror=alert(1)> & <b>farm"


def status_at(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        try:
            client.request("GET", "/status.json")
            return json.load(client.getresponse())
        except (ConnectionError, http.client.IncompleteRead):
            return {}


def glance(flown):
    return flown.runtime.glance(flown.now_s)


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_a_parked_aircraft_is_ready_or_says_why_not(bench):
    flown = bench()
    flown.run(3)
    seen = glance(flown)
    assert (seen.is_ready, seen.state) == (True, "ready for take-off")
    assert seen.observation.pitch_deg == pytest.approx(-45)
    flown.picture = DARK
    flown.run(2)
    seen = glance(flown)
    assert (seen.is_ready, seen.state) == (False, "camera is covered or in the dark")
    flown.is_linked = False
    flown.run(5)
    seen = glance(flown)
    assert (seen.is_ready, seen.state) == (False, "waiting for the autopilot")
    assert seen.read_frame() is DARK and seen.observation is None


def test_an_autopilot_that_does_not_listen_is_not_ready(bench):
    flown = bench()
    flown.autopilot.has_gps_driver = False
    flown.run(3)
    assert (glance(flown).is_ready, glance(flown).state) == (False, "the autopilot finds no GPS 2")


def test_a_warning_stays_up_for_a_while(bench):
    flown = bench().airborne()
    flown.localizer.faults = (Fault.WRONG_TILT,)
    flown.run(1)
    flown.localizer.faults = ()
    flown.run(5)
    assert glance(flown).is_ready and glance(flown).warnings == ["fault: wrong tilt"]
    flown.run(6)
    assert glance(flown).warnings == []


def test_the_horizon_lies_where_the_attitude_and_the_calibration_put_it():
    lens, frame_bgr = Camera.from_field_of_view(1280, 720, 90), np.zeros((720, 1280, 3), np.uint8)

    def horizon_rows(roll_deg, pitch_deg, calibration):
        seen = Observation(0, 100, roll_deg, pitch_deg, 123)
        shown = Glance(Situation(), True, "", False, [], lambda: frame_bgr, seen)
        picture = decoded(PagePictures(lens, calibration).of(shown)[0]["/camera.jpg"]).astype(int)
        return (picture[..., 2] - picture[..., 0]).argmax(axis=0)[[160, 480]]

    # The picture is halved, so its focal length is 320 px and its middle row 180.
    above_px = 320 * np.tan(np.radians(20))
    assert horizon_rows(0, -15, Calibration(pitch_deg=-5)) == pytest.approx(
        [180 - above_px] * 2, abs=3
    )
    # With the right side down, the horizon rises on the right.
    assert horizon_rows(20, 0, Calibration()) == pytest.approx(
        [180 + above_px / 2, 180 - above_px / 2], abs=3
    )
    assert not frame_bgr.any()


@pytest.mark.desktop
def test_a_tile_shows_the_ground_that_leaflet_means(world):
    with Area.open(world.index) as area:
        north_west_bgr, _ = area.read_colour(Grid.around(64, -64, 0.5, 256, 256))
    tiles = MapTiles(world.index)
    assert cv2.absdiff(decoded(tiles.jpeg(1, -1, -1)), north_west_bgr).mean() < 4
    assert tiles.jpeg(-9, 0, 0) is None


@pytest.mark.parametrize(
    ("method", "host", "path", "code"),
    [
        ("GET", "192.168.4.1:8080", "/", "200"),
        ("GET", "[fe80::1]:8080", "/leaflet.js", "200"),
        ("GET", "drone.local", "/status.json", "200"),
        ("GET", "elsewhere.example", "/status.json", "403"),
        ("POST", "localhost", "/status.json", "405"),
        ("GET", "localhost", "/../server.py", "404"),
        ("GET", "localhost", "/camera.jpg", "404"),
    ],
)
def test_it_only_shows_and_only_under_its_own_names(method, host, path, code):
    started, request = [], {"REQUEST_METHOD": method, "HTTP_HOST": host, "PATH_INFO": path}
    Site("0.0.0.0", None, Update(0, {}, {}))(request, lambda *head: started.append(head))
    assert started[0][0].startswith(code)


def test_a_loop_that_has_hung_is_not_ready():
    site = Site("localhost", None, Update(time.monotonic() - 10, {"ready": True}, {}))
    (body,) = site({"REQUEST_METHOD": "GET", "PATH_INFO": "/status.json"}, lambda *_: None)
    assert json.loads(body)["ready"] is False and json.loads(body)["age_s"] >= 10


@pytest.mark.parametrize("address", ["", "8080", ":8080", "localhost", "localhost:99999", "a b:80"])
def test_no_host_or_port_is_assumed(tmp_path, address):
    with pytest.raises(InputError, match="Give HOST:PORT"):
        run(tmp_path, tmp_path, source=str(tmp_path), page=address)


@pytest.mark.desktop
def test_a_taken_port_and_a_stalled_client_cost_no_position(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with flying(world, page=f"127.0.0.1:{port}") as autopilot:
            wait_for(autopilot.heard)
            taken.close()
            wait_for(lambda: status_at(port).get("ready"))
            with socket.create_connection(("127.0.0.1", port)) as stalled:
                stalled.sendall(b"GET /leaflet.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
                since_s = time.monotonic()
                wait_for(lambda: len(autopilot.heard(since_s=since_s)) > 5)
                assert status_at(port)["site"]["name"] == "area.bin"
    assert status_at(port) == {}


@pytest.mark.desktop
def test_a_played_folder_has_a_page_which_ends_when_run_is_killed(world, tmp_path):
    writer, port = FlightWriter(tmp_path / "lap", LENS), free_port(socket.SOCK_STREAM)
    for time_s in (0, 0.5, 1, 1.5, 2, 600):
        state = circle(time_s)
        true = world.home.moved(state.north_m, state.east_m)
        seen = Observation(time_s, state.height_m, 0, -45, state.yaw_deg % 360)
        writer.add(world.lap_picture(time_s), seen, (true.lat_deg, true.lon_deg))
    command = [sys.executable, "-m", "onloc_edge", "run", "--engine", world.engine]
    command += ["--index", world.index, "--source", writer.path, "--page", f"127.0.0.1:{port}"]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: status_at(port).get("minute", {}).get("fixes"))
            status = status_at(port)
        finally:
            process.kill()
    assert status["gnss"]["lat_deg"] == pytest.approx(world.home.lat_deg, abs=1e-3)
    assert status["source"] == "the flight folder lap" and status["camera"]["pitch_deg"] == -45
    wait_for(lambda: status_at(port) == {})


@pytest.mark.desktop
def test_a_browser_sees_a_flight_a_lost_camera_and_a_restart(world, page, bench, tmp_path):  # noqa: F811
    port, index = free_port(socket.SOCK_STREAM), shutil.copy(world.index, tmp_path / MARKUP)
    flown = bench(lambda _: State(height_m=100))
    flown.autopilot.home, flown.localizer.faults = world.home, (Fault.WRONG_TILT,)
    flown.airborne()

    def serving():
        status = PageStatus(area, MARKUP, "monitor", None)
        pictures = PagePictures(LENS, Calibration())
        return closing(PageFeed(("127.0.0.1", port), index, status, pictures))

    def fly_until(condition):
        def step():
            flown.run(0.5)
            while flown.results:
                feed.add(flown.results.pop(0))
            feed.step(flown.runtime, flown.now_s)
            return condition()

        wait_for(step)

    def has_loaded(selector):
        script = "return [...document.querySelectorAll(arguments[0])].some(i => i.naturalWidth)"
        return page.browser.execute_script(script, selector)

    with Area.open(index) as area:
        with serving() as feed:
            fly_until(lambda: status_at(port))
            page.open(f"http://127.0.0.1:{port}/")
            fly_until(lambda: page.text("header") == "CAUTION\nmap fix\nfault: wrong tilt")
            assert "Fault: wrong tilt" in page.text("#causes")
            flown.localizer.faults = ()
            fly_until(lambda: page.text("header") == "READY\nmap fix")
            fly_until(lambda: all(map(has_loaded, ("#camera", "#focus", ".leaflet-tile"))))
            assert len(page.all("#map .marker")) == 2 and page.text("#sigma") == "4.0 m"
            assert page.text("#site").startswith(MARKUP) and page.text("#source") == MARKUP
            assert page.fits() and page.errors() == [] and not page.all(".facts dd *")
            assert all(f"http://127.0.0.1:{port}/" in address for address in page.requests())
            flown.picture = None
            fly_until(lambda: page.text("header") == "NOT READY\nno position: no camera")
            fly_until(lambda: page.text("#no-camera") and page.text("#sigma") == "–")
            assert not page.all("#camera")[0].is_displayed()
        wait_for(lambda: page.text("#verdict") == "STALE")
        assert float(page.all("main")[0].value_of_css_property("opacity")) < 0.5
        flown.picture = LIT
        flown.restart()
        with serving() as feed:
            fly_until(lambda: page.text("header") == "READY\nmap fix")
            assert page.all("#camera")[0].is_displayed() and page.fits()
