import pytest

from onloc_edge.errors import InputError
from onloc_edge.flight.truth import read_truth
from onloc_edge.geometry.plane import distance_m
from tests.as_saved import AS_SAVED
from tests.importers.tools import off_deg, points, write_photo

pytestmark = pytest.mark.desktop
MAKES = AS_SAVED / "photos-other-makes-angles"
FROM_300_M = "--takeoff-elevation 300"


def yaws_deg(flight):
    return [record.observation.yaw_deg for record in flight.frames]


def test_a_digital_zoom_needs_the_lens_as_filmed(run, tmp_path):
    photos = AS_SAVED / "photos-digital-zoom/photos"
    with pytest.raises(InputError, match=r"digital zoom of 2.*--fov"):
        run(photos)
    assert run(photos, flags="--fov 36.8")[0].camera.fx_px == pytest.approx(481, abs=1)
    plain = write_photo(tmp_path / "a.jpg", 0, DigitalZoomRatio="0/0")
    assert run(plain)[0].camera.fx_px == pytest.approx(64 * 24 / 34.6)
    with pytest.raises(InputError, match=r"b\.jpg: differs in size, camera or zoom"):
        run(plain, write_photo(tmp_path / "b.jpg", 1, DigitalZoomRatio="3/2"), flags="--fov 60")


def test_the_nose_gives_the_heading_that_a_gimbal_leaves_out(run, tmp_path):
    flight, said = run(AS_SAVED / "photos-flight-yaw/photos", flags="--pitch -90")
    assert yaws_deg(flight) == [58, 63, 151, 238] and "airframe's heading" in said
    assert {(r.observation.pitch_deg, r.observation.yaw_sigma_deg) for r in flight.frames} == {
        (-90, 5)
    }
    for yaw_deg in (0, ""):
        photo = write_photo(tmp_path / "a.jpg", 0, -60, yaw_deg, FlightYawDegree=-100)
        assert points(run(photo)[0].frames[0], 0, -60, 260)


@pytest.mark.parametrize(
    ("photos", "angles_deg", "then_deg"),
    [
        (MAKES / "a", (0, -52, 147), (0, 0, 0)),
        (MAKES / "b", (-3, 5, 62), (0, -90, 0)),
        (MAKES / "c", (-0.2, -0.3, 319), (0, -54, 0)),
        (AS_SAVED / "photos-skydio-time/photos", (0, -60, 60), (0, 0, 0)),
    ],
    ids=["parrot", "sensefly", "teal", "skydio"],
)
def test_each_makers_angles(run, photos, angles_deg, then_deg):
    flight, _ = run(photos, flags=f"--fov 70 {FROM_300_M}")
    assert off_deg(flight.frames[0], *angles_deg, then_deg=then_deg) < 0.5
    assert flight.frames[0].observation.rel_alt_m == 100


def test_teals_undocumented_axes_are_asked_for_once_they_matter(run, tmp_path):
    tags = {"CameraRoll": 0, "CameraPitch": "-100/2", "CameraYaw": 0}
    tags |= {"PlatformRoll": 0, "PlatformPitch": -12, "PlatformYaw": 80}
    photo = write_photo(tmp_path / "a.jpg", 0, "", "", **tags)
    with pytest.raises(InputError, match=r"Teal.*--mount-angles"):
        run(photo)
    assert points(run(photo, flags="--mount-angles airframe")[0].frames[0], 0, -62, 80)


def test_photos_with_no_original_time(run):
    flight, _ = run(AS_SAVED / "photos-skydio-time/photos", flags=f"--pitch -60 {FROM_300_M}")
    assert [record.observation.time_s for record in flight.frames] == [0, 3, 7]


def test_a_cut_exif_position_gives_way_to_the_xmp(run):
    truth = read_truth(run(AS_SAVED / "photos-truncated-exif-gps/photos")[0].path)
    assert distance_m(*truth["frames/000002.jpg"], 49.507644, 15.010883) < 1


@pytest.mark.parametrize("bad", [0, 2])
@pytest.mark.parametrize(
    "damage",
    [
        {"gps": {2: (33, 30, 0)}},
        {"gps": {2: (33, 31, 40.5)}},
        {"gps": {1: "N"}},
        {"GpsLatitude": -33.51234, "GpsLongitude": -70.25678},
    ],
    ids=["seconds", "jump", "hemisphere", "contradicted"],
)
def test_a_damaged_position_is_named_and_left_out(run, tmp_path, bad, damage):
    for number in range(4):
        tags = dict(damage) if number == bad else {}
        tags["gps"] = {2: (33, 30, 1.5 + number), 4: (70, 15, 20.25)} | tags.get("gps", {})
        write_photo(tmp_path / f"photos/{number}.jpg", 2 * number, **tags)
    flight, said = run(tmp_path / "photos")
    assert list(read_truth(flight.path)) == [f"frames/00000{n}.jpg" for n in range(4) if n != bad]
    assert f"position of {bad}.jpg is damaged" in said


def test_the_course_between_photos_is_a_heading(run):
    flags = f"--pitch -90 {FROM_300_M} --yaw-from-course"
    flight, _ = run(AS_SAVED / "photos-no-angles/photos", flags=flags)
    assert yaws_deg(flight)[1:-1] == pytest.approx([60] * 3, abs=1)


def test_a_corner_has_no_course(run, tmp_path):
    for number, (south, west) in enumerate([(1, 1), (2, 1), (3, 1), (3, 2), (3, 3)]):
        gps = {2: (33, 30, south + 0.25), 4: (70, 15, west + 0.25)}
        write_photo(tmp_path / f"photos/{number}.jpg", 3 * number, gps=gps)
    assert yaws_deg(run(tmp_path / "photos", flags="--yaw-from-course")[0]) == [
        None,
        180,
        None,
        270,
        None,
    ]
    with pytest.raises(InputError, match="has no course"):
        run(tmp_path / "photos/0.jpg", tmp_path / "photos/1.jpg", flags="--yaw-from-course")


@pytest.mark.parametrize(
    ("flags", "yaw_deg"), [("--yaw 70", 70), ("--roll 0", 30), ("--pitch -90", 30)]
)
def test_a_flag_near_nadir_replaces_the_whole_turn(run, tmp_path, flags, yaw_deg):
    photo = write_photo(tmp_path / "a.jpg", 0, -89.9, -150, GimbalRollDegree=180)
    assert off_deg(run(photo, flags=flags)[0].frames[0], 0, -90, yaw_deg) < 0.3


def test_an_orientation_tag_counts_only_if_all_photos_share_it(run, tmp_path):
    turned = write_photo(tmp_path / "a.jpg", 0, -60, main={0x0112: 3})
    with pytest.raises(InputError, match=r"rotation tag of 180°.*--rotation-tag"):
        run(turned)
    assert points(run(turned, flags="--rotation-tag apply")[0].frames[0], 180, -60, 30)
    other = write_photo(tmp_path / "b.jpg", 1, -60, main={0x0112: 6})
    assert points(run(turned, other)[0].frames[0], 0, -60, 30)
