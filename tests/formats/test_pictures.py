import numpy as np
import pytest
from PIL import Image

from onloc_edge.errors import InputError
from onloc_edge.formats.image_file import list_images, read_image
from tests.footage import write_video


def test_images_are_bgr_and_keep_the_sensor_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4), (200, 100, 0)).save(tmp_path / "a.png", exif=exif)
    picture = read_image(tmp_path / "a.png")
    assert (picture.shape, picture[0, 0].tolist()) == ((4, 8, 3), [0, 100, 200])


def test_a_twelve_bit_image_fills_the_range(tmp_path):
    Image.fromarray(np.array([[0, 1024, 4095]], np.uint16)).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, :, 0].tolist() == [0, 64, 255]


def test_bad_images_are_named(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1500])
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "huge.pgm").write_text("P5 10000 9000 255 ")
    causes = {"cut.jpg": "truncated", "text.jpg": "not an image", "huge.pgm": "80 megapixels"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


def test_a_folder_gives_its_visible_images_once(tmp_path):
    for name in ("b.JPG", "a.png", "._a.png", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in list_images([tmp_path, tmp_path / "a.png"])] == ["a.png", "b.JPG"]


@pytest.mark.desktop
def test_a_video_is_thinned_by_its_own_times(tmp_path):
    from onloc_edge.formats.video_file import Video

    video = Video.open(write_video(tmp_path / "a.mp4", 2))
    assert video.duration_s == 2
    times_s, frames = zip(*video.frames(2), strict=True)
    assert times_s == pytest.approx([0, 0.5, 1, 1.5])
    assert [frame.mean() for frame in frames] == pytest.approx([0, 30, 60, 90], abs=4)


@pytest.mark.desktop
@pytest.mark.parametrize(("name", "cause"), [("a.mp4", "damaged"), ("a.mkv", "cut short")])
def test_half_a_video_is_refused(tmp_path, name, cause):
    from onloc_edge.formats.video_file import Video

    path = write_video(tmp_path / name, 8)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=cause):
        list(Video.open(path).frames(2))
