import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import pytest

pytest.importorskip("rasterio")

from onloc_edge.area.area import Area
from onloc_edge.area.build import build_area
from onloc_edge.errors import InputError
from onloc_edge.maps.cuts import parse_bounds
from onloc_edge.maps.mosaic import Mosaic
from tests.maps import ground
from tests.maps.ground import PARDUBICE, Site, assert_in_place
from tests.toy_model import ToyEngine

pytestmark = pytest.mark.desktop


def notice(colour):
    tile = np.full((256, 256, 3), colour, np.uint8)
    return cv2.putText(
        tile, "No imagery here", (20, 128), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2
    )


class MapHandler(BaseHTTPRequestHandler):
    """Imagery ends at `server.edge_m` east, where tiles become `server.beyond`, and a WMS white."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        if len(server.requests) == server.busy_at:
            server.busy_until_s = time.monotonic() + server.pause_s
        if time.monotonic() < server.busy_until_s:
            server.refused += 1
            return self.answer(server.busy_status, b"", {"Retry-After": str(server.pause_s)})
        address = urlsplit(self.path)
        kind, *numbers = address.path.rsplit(".", 1)[0].strip("/").split("/")
        query = {key.lower(): value for key, value in parse_qsl(address.query)}
        if kind in ("xyz", "tms", "wmts", "big", "quad"):
            picture = self.tile(kind, numbers)
        elif kind in ("wms", "jpeg-wms") and "EPSG:3857" in (query.get("srs"), query.get("crs")):
            if kind == "jpeg-wms" and query["format"] != "image/jpeg":
                return self.answer(200, b"<ServiceExceptionReport/>")
            picture = self.map(query)
        elif kind == "login":
            return self.answer(200, b"<html>Please log in</html>")
        else:
            return self.answer(int(kind), b"")
        is_jpeg = address.path.endswith(".jpg") or query.get("format") == "image/jpeg"
        self.answer(200, cv2.imencode(".jpg" if is_jpeg else ".png", picture)[1].tobytes())

    def tile(self, kind, numbers):
        if kind == "quad":
            x, y = (int("".join(str(int(d) >> bit & 1) for d in numbers[0]), 2) for bit in (0, 1))
            numbers = [len(numbers[0]), x, y]
        zoom, x, y = map(int, numbers[-3:])
        x, y = {"tms": (x, 2**zoom - 1 - y), "wmts": (y, x)}.get(kind, (x, y))
        if (2 * x / 2**zoom - 1) * ground.HALF_WORLD_M >= self.server.edge_m:
            return self.server.beyond
        return ground.tile_rgb(self.server.site, zoom, x, y, 512 if kind == "big" else 256)[
            ..., ::-1
        ]

    def map(self, query):
        left_m, _, right_m, _ = box_m = list(map(float, query["bbox"].split(",")))
        rows, cols = int(query["height"]), int(query["width"])
        rgb = ground.mercator_rgb(self.server.site, *box_m, rows, cols)
        bgra = np.dstack([rgb[..., ::-1], np.full((rows, cols), 255, np.uint8)])
        bgra[:, np.linspace(left_m, right_m, cols) > self.server.edge_m] = (255, 255, 255, 0)
        return bgra if query.get("transparent") == "TRUE" else bgra[..., :3]

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in dict(headers, **{"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), MapHandler) as server:
        server.site, server.requests = PARDUBICE, []
        server.edge_m, server.busy_at, server.busy_until_s, server.refused = np.inf, 0, 0, 0
        server.address = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def open_server(server, path):
    return Mosaic.open([server.address + path], region=parse_bounds(server.site.bounds(60)))


@pytest.mark.parametrize(
    "path",
    [
        "/xyz/{z}/{x}/{y}.png",
        "/xyz/18/{X}/{Y}.png",
        "/tms/{z}/{x}/{-y}.png",
        "/xyz/${zoom}/%7Bx%7D/%7By%7D{r}.png",
        "/{switch:xyz,other}/{z}/{x}/{y}.png",
        "/quad/{quadkey}.png",
        "/big/{z}/{x}/{y}.png",
        "/big/17/{x}/{y}.png",
        "/wmts/GoogleMapsCompatible/{TileMatrix}/{TileRow}/{TileCol}.png",
        "/wms?LAYERS=ortho&STYLES=&CRS={proj}&BBOX={bbox}&WIDTH={width}&HEIGHT={height}&VERSION=1.3.0",
        "/wms?SERVICE=WMS&LAYERS=ortho&FORMAT=image/png",
        "/wms?version=1.3.0&layers=ortho&request=GetMap&crs=EPSG:4326&bbox=1,2,3,4",
    ],
)
def test_a_server_reads_in_place(server, path):
    with open_server(server, path) as mosaic:
        assert_in_place(mosaic)
        assert mosaic.grid.resolution_m <= 0.65
    assert len(server.requests) <= 9


def test_tiles_join_across_the_antimeridian(server):
    server.site = Site(-16.8, 180.0)
    with open_server(server, "/xyz/{z}/{x}/{y}.png") as mosaic:
        assert_in_place(mosaic, server.site)
    assert {request.split("/")[3] for request in server.requests} == {"0", str(2**18 - 1)}


@pytest.mark.parametrize("path", ["/xyz/{z}/{x}/{y}.png?", "/wms?LAYERS=ortho&"])
def test_an_access_key_reaches_the_server_but_not_the_area(server, tmp_path, path):
    region = parse_bounds(PARDUBICE.bounds(60))
    address = f"{server.address}{path}apiKey=Sesame"
    out = build_area([address], ToyEngine(), tmp_path / "area.bin", region=region)
    assert 0 < len(server.requests) <= 9
    assert all("apiKey=Sesame" in request for request in server.requests)
    assert b"Sesame" not in out.read_bytes()
    with Area.open(out) as area:
        assert area.header.sources == ("127.0.0.1",)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/403/{z}/{x}/{y}.png", "403"),
        ("/500?layers=ortho", "500"),
        ("/login/{z}/{x}/{y}.png", "Check the address and the server"),
        ("/404/{z}/{x}/{y}.png", "too little imagery.*write a zoom that it has"),
        ("/wms?service=wms", "names no layer"),
        ("/xyz/{x}/{y}.png", "names no zoom"),
        ("/wmts/LV95/{TileMatrix}/{TileRow}/{TileCol}.png", r"\{y\} for \{TileRow\}"),
        ("/wms?layers=ortho&key={apikey}", "has a field for key"),
        ("/{s}/{z}/{x}/{y}.png", "fill in any other field"),
    ],
)
def test_a_server_that_gives_no_map_is_named(server, tmp_path, path, cause):
    region = parse_bounds(PARDUBICE.bounds(60))
    with pytest.raises(InputError, match=rf"127\.0\.0\.1.*{cause}"):
        build_area([server.address + path], ToyEngine(), tmp_path / "area.bin", region=region)
    assert not list(tmp_path.iterdir())


def test_nothing_is_fetched_without_a_cut_or_past_the_limit(server, tmp_path):
    maps, out = [server.address + "/xyz/{z}/{x}/{y}.png"], tmp_path / "area.bin"
    with pytest.raises(InputError, match=r"no edge.*--bounds"):
        build_area(maps, ToyEngine(), out)
    with pytest.raises(InputError, match="over the limit of 2000"):
        build_area(maps, ToyEngine(), out, region=parse_bounds(PARDUBICE.bounds(25_000)))
    assert not server.requests


# The ground's tiles of zoom 18 end in the middle of this box, at the start of column 142002.
HALVED = parse_bounds("15.007324,49.504701,15.012817,49.506485")
EDGE_M = (2 * 142002 / 2**18 - 1) * ground.HALF_WORLD_M - 1e-3


def covered_km2(server, path, tmp_path):
    server.site = Site(49.5056, 15.01)
    out = build_area([server.address + path], ToyEngine(), tmp_path / "area.bin", region=HALVED)
    with Area.open(out) as area:
        return area.covered_km2()


@pytest.mark.parametrize("colour", [(204, 204, 204), (160, 220, 240), (0, 0, 0)])
def test_tiles_that_say_there_is_no_imagery_are_voids(server, tmp_path, colour):
    server.edge_m, server.beyond = EDGE_M, notice(colour)
    assert covered_km2(server, "/xyz/{z}/{x}/{y}.jpg", tmp_path) == pytest.approx(0.04, abs=0.002)
    server.edge_m = 0
    with pytest.raises(InputError, match="too little imagery"):
        covered_km2(server, "/xyz/{z}/{x}/{y}.jpg", tmp_path)


@pytest.mark.parametrize(
    "path", ["/wms?LAYERS=ortho", "/wms?LAYERS=ortho&FORMAT=image/jpeg", "/jpeg-wms?LAYERS=ortho"]
)
@pytest.mark.parametrize(("beyond_m", "km2"), [(0, 0.0395), (100, 0.0525)])
def test_the_white_past_a_wms_layer_is_a_void(server, tmp_path, path, beyond_m, km2):
    server.edge_m = EDGE_M + beyond_m
    assert covered_km2(server, path, tmp_path) == pytest.approx(km2, abs=0.001)


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_waited_for(server, tmp_path, status):
    server.busy_at, server.busy_status, server.pause_s = 5, status, 1
    assert covered_km2(server, "/xyz/{z}/{x}/{y}.jpg", tmp_path) == pytest.approx(0.08, abs=0.002)
    assert server.refused == 1


def test_a_quota_that_is_used_up_is_named(server, tmp_path):
    server.busy_at, server.busy_status, server.pause_s = 2, 429, 3600
    with pytest.raises(InputError, match=r"pause of 60 minutes.*goes on where it stopped"):
        covered_km2(server, "/xyz/{z}/{x}/{y}.jpg", tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        "/403/{z}/{x}/{y}.png?k=Sesame",
        "/Sesame/{x}.png",
        "/403/Sesame/map.tif?k=Sesame",
        "/wms?service=wms&k=Sesame",
    ],
)
def test_no_message_holds_a_key(server, tmp_path, capfd, path):
    address = server.address.replace("//", "//me:Sesame@") + path
    with pytest.raises(InputError, match=r"127\.0\.0\.1") as raised:
        build_area([address], ToyEngine(), tmp_path / "area.bin", region=HALVED)
    assert "Sesame" not in f"{raised.value} {capfd.readouterr()}"
