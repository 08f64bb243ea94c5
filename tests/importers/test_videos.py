import numpy as np
import pytest

from onloc_edge.errors import InputError
from onloc_edge.flight.truth import read_truth
from onloc_edge.formats.camera_file import write_camera
from onloc_edge.geometry.camera import Camera
from tests.as_saved import AS_SAVED
from tests.footage import write_video
from tests.importers import logs
from tests.importers.tools import off_deg, points

pytestmark = pytest.mark.desktop
STATED = "--pitch -60 --fov 80 --start 2"
FROM_300_M = "--pitch -60 --takeoff-elevation 300"


def clip_and_log(name):
    return AS_SAVED / name / "clip.mp4", AS_SAVED / name / "flight.tlog"


def test_subtitles_inside_the_video(run):
    flight, _ = run(AS_SAVED / "embedded-subtitles/DJI_0011.MP4", flags="--pitch -45 --fov 72")
    assert [r.observation.rel_alt_m for r in flight.frames] == [80 + n / 2 for n in range(9)]
    assert read_truth(flight.path)["frames/000000.jpg"] == (49.5075, 15.0105)


def test_the_nose_in_subtitles_gives_the_heading(run):
    flight, _ = run(AS_SAVED / "srt-drone-yaw/DJI_0010.MP4", flags=FROM_300_M)
    assert points(flight.frames[0], 0, -60, 240) and points(flight.frames[5], 0, -60, 250)


@pytest.mark.parametrize(
    "nose", ["[drone_yaw: -120.0 drone_pitch: 3.0]", "F.PRY (2.7°, -7.0°, -120.0°)"]
)
def test_other_spellings_of_the_nose(run, video, nose):
    logs.write_srt(video.with_suffix(".srt"), nose)
    assert points(run(video, flags="--pitch -60")[0].frames[0], 0, -60, 240)


def test_a_digital_zoom_lengthens_the_lens(run):
    flight, _ = run(AS_SAVED / "srt-digital-zoom/DJI_0003_T.MP4")
    assert flight.camera.fx_px == pytest.approx(925, abs=1)


@pytest.mark.parametrize(
    "zoom", ["[dzoom_ratio: 15000, delta:0]", "[dzoom_ratio: 1.50]", "DZOOM 1.500,"]
)
def test_other_spellings_of_the_zoom(run, video, zoom):
    logs.write_srt(video.with_suffix(".srt"), zoom)
    assert run(video, flags="--pitch -60")[0].camera.fx_px == pytest.approx(128 * 36 / 34.6)


def test_only_the_frames_at_one_zoom_are_kept(run):
    flight, said = run(AS_SAVED / "srt-changing-zoom/DJI_0013.MP4", flags=FROM_300_M)
    assert flight.camera.fx_px == pytest.approx(222, abs=1)
    assert 3.5 <= flight.frames[-1].observation.time_s <= 4
    assert "frames are left out: the lens zooms during the video" in said


@pytest.mark.parametrize(("flags", "times_s"), [("", [2, 2.5, 3, 3.5]), ("--fov 70", [0, 0.5, 1])])
@pytest.mark.parametrize("focal_35mm", [24, 48])
def test_a_stated_lens_is_that_of_the_widest_zoom(run, video, flags, times_s, focal_35mm):
    path = logs.write_srt(video.with_suffix(".srt"), "[dzoom_ratio: 2.00]")
    text = path.read_text().replace("len: 24", f"len: {focal_35mm}")
    path.write_text(text.replace("ratio: 2", "ratio: 1", 2).replace("len: 48", "len: 24", 2))
    flight, _ = run(video, flags=f"--pitch -60 {flags}")
    assert [record.observation.time_s for record in flight.frames] == times_s
    assert flight.camera.fx_px == pytest.approx(91.4 if flags else 128 * 48 / 34.6, abs=0.1)


def test_pixels_that_are_not_square(run, tmp_path):
    files = clip_and_log("video-anamorphic")
    write_camera(Camera.from_field_of_view(320, 180, 80), tmp_path / "lens.yaml")
    for flags in (STATED, f"--pitch -60 --start 2 --camera {tmp_path / 'lens.yaml'}"):
        camera = run(*files, flags=flags)[0].camera
        assert (camera.fx_px, camera.fy_px) == pytest.approx((143.0, 190.7), abs=0.1)


def test_a_cover_picture_is_not_the_footage(run):
    flight, _ = run(*clip_and_log("video-cover-first"), flags=STATED)
    assert [flight.read_frame(record).shape for record in flight.frames] == [(180, 320, 3)] * 6


@pytest.mark.parametrize(
    ("flags", "roll_deg"),
    [("", 180), ("--roll 180", 180), ("--roll 4", 184), ("--rotation-tag ignore", 0)],
)
def test_a_rotation_tag_is_counted_once(run, flags, roll_deg):
    flight, _ = run(*clip_and_log("video-rotation-tag"), flags=f"{STATED} --gimbal {flags}")
    assert off_deg(flight.frames[0], roll_deg, -60, 60) < 0.1


def test_a_camera_on_its_side(run, tmp_path):
    # Rolled right side down, a camera has the sky at its left; players turn that to the top.
    video = write_video(tmp_path / "clip.mp4", 2, turn_deg=90)
    logs.write_srt(video.with_suffix(".srt"))
    flight, _ = run(video, flags="--pitch -60")
    assert points(flight.frames[0], 90, -60, 270)
    for flags in ("", "--pitch -60 --roll 180"):
        with pytest.raises(InputError, match=r"rotation tag of 90°.*--rotation-tag apply"):
            run(video, flags=flags)
    with pytest.raises(InputError, match="mirrors it"):
        run(write_video(video, 2, is_mirrored=True), flags="--pitch -60")


@pytest.mark.parametrize(
    ("lens_px", "focal_sigma"), [(None, 0.06), ((128, 72), 0), ((256, 144), 0.06)]
)
def test_a_flight_knows_how_uncertain_its_lens_is(run, video, lens_px, focal_sigma):
    logs.write_srt(video.with_suffix(".srt"))
    lens = video.with_name("lens.yaml")
    write_camera(Camera.from_field_of_view(*lens_px or (2, 2), 90), lens)
    assert run(video, flags=f"--camera {lens}" if lens_px else "")[0].focal_sigma == focal_sigma


def test_a_servo_mounts_angles_are_from_the_airframe(run):
    flight, _ = run(*clip_and_log("servo-gimbal-body-frame"), flags="--fov 80 --start 2")
    assert max(off_deg(record, 0, -45, 60) for record in flight.frames) < 1.5


def swaying_log(video, *gimbals, mount_type=None):
    def body_deg(t):
        return 0, -10 + 8 * np.sin(t), 90

    path = video.with_name("a.tlog")
    return logs.write_swaying_tlog(
        path, np.arange(0, 20, 0.2), body_deg, gimbals=gimbals, mount_type=mount_type
    )


@pytest.mark.parametrize("undone", [0, 1])
def test_the_sway_shows_what_a_mount_of_unknown_kind_counts_from(run, video, undone):
    def gimbal_deg(t):
        return 0, -45 - 30 * (t > 10) - undone * (-10 + 8 * np.sin(t)), 0

    flight, _ = run(video, swaying_log(video, gimbal_deg), flags="--fov 80 --start 2")
    assert max(off_deg(record, 0, -45, 90) for record in flight.frames) < 0.1


def test_a_servo_mount_that_reports_steady_angles_is_asked_about(run, video):
    for log in (
        swaying_log(video, lambda t: (0, -45, 20), mount_type=1),
        logs.write_dataflash(video.with_name("a.bin"), mount_type=1),
    ):
        flags = f"--fov 80 --start {102 if log.suffix == '.bin' else 2}"
        with pytest.raises(InputError, match=r"servo mount.*--mount-angles"):
            run(video, log, flags=flags)
        assert points(
            run(video, log, flags=f"{flags} --mount-angles horizon")[0].frames[0], 0, -45, 110
        )
    record = run(video, log, flags=f"{flags} --mount-angles airframe")[0].frames[0]
    assert off_deg(record, 10, 0, 90, then_deg=(0, -45, 20)) < 0.1


def test_two_mounts_are_kept_apart(run, video):
    log = swaying_log(video, lambda t: (0, -45, 0), lambda t: (0, -70, 0))
    with pytest.raises(InputError, match=r"mount 1 and 2.*--mount"):
        run(video, log, flags="--fov 80 --start 2")
    assert points(run(video, log, flags="--fov 80 --start 2 --mount 2")[0].frames[0], 0, -70, 90)


@pytest.mark.parametrize("mount_deg", [(0, -90, 0), (0, -80, 0), (180, -45, 0)])
def test_the_course_replaces_the_airframes_heading(run, mount_deg):
    flags = "--roll {} --pitch {} --fov 80 --start 2 --yaw-from-course".format(*mount_deg[:2])
    flight, _ = run(*clip_and_log("yaw-from-course-nadir"), flags=flags)
    assert max(off_deg(record, 6, 2, 48, then_deg=mount_deg) for record in flight.frames) < 0.5


@pytest.mark.parametrize(
    ("write", "name"),
    [(logs.write_tlog, "a.tlog"), (logs.write_dataflash, "a.bin"), (logs.write_ulog, "a.ulg")],
)
def test_a_fixed_camera_turns_with_the_airframe(run, video, write, name):
    def rates_dps(flags):
        flags = f"--pitch -90 --fov 80 --start 2025-06-01T12:00:02Z {flags}"
        seen = run(video, write(video.with_name(name)), flags=flags)[0].frames[1].observation
        return seen.roll_rate_dps, seen.pitch_rate_dps, seen.yaw_rate_dps

    # Looking down, the lens is the airframe's down axis, and the picture's bottom is its tail.
    assert rates_dps("") == pytest.approx(np.degrees([0.3, 0.2, -0.1]), abs=1e-3)
    assert rates_dps("--gimbal") == (None, None, None)
