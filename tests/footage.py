"""Tiny videos whose brightness tells the time, and views of level ground."""

import cv2
import numpy as np


def write_video(
    path,
    seconds,
    rate_hz=10,
    created=None,
    size_px=(128, 72),
    pictures=None,
    turn_deg=0,
    is_mirrored=False,
):
    """Frame number n is a flat grey of 6 n (modulo 250), unless `pictures` are given.

    Players turn it clockwise by `turn_deg`.
    """
    import av

    if pictures is None:
        shape = (size_px[1], size_px[0], 3)
        pictures = [np.full(shape, 6 * n % 250, np.uint8) for n in range(round(seconds * rate_hz))]
    with av.open(str(path), "w") as container:
        if created:
            container.metadata["creation_time"] = created
        stream = container.add_stream("mpeg4", rate=rate_hz, options={"qmin": "1", "qmax": "2"})
        stream.height, stream.width = pictures[0].shape[:2]
        if turn_deg or is_mirrored:
            stream.set_display_rotation(-turn_deg, hflip=is_mirrored)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="bgr24")))
        container.mux(stream.encode())
    return path


def view(ground, pixel_m, place_ne_m, height_m, ned_from_camera):
    """240 × 136 px, 90° across, of grey ground whose top-left pixel is at zero north and east."""
    pixels_from_rays = np.array([[119.5, 120, 0], [67.5, 0, 120], [1, 0, 0]])
    ned_from_ground = [
        [0, -pixel_m, -place_ne_m[0]],
        [pixel_m, 0, -place_ne_m[1]],
        [0, 0, height_m],
    ]
    homography = pixels_from_rays @ ned_from_camera.T @ ned_from_ground
    grey = cv2.warpPerspective(ground, homography, (240, 136), borderMode=cv2.BORDER_REFLECT)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
