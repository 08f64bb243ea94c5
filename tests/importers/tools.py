"""Photos with any tags, and the attitudes that come out."""

import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from onloc_edge.geometry.attitude import rotation_from_angles


def attitude(record):
    stated = record.observation
    return rotation_from_angles(stated.roll_deg, stated.pitch_deg, stated.yaw_deg)


def points(record, *angles_deg):
    return np.allclose(attitude(record), rotation_from_angles(*angles_deg), atol=1e-4)


def off_deg(record, *angles_deg, then_deg=(0, 0, 0)):
    wanted = rotation_from_angles(*angles_deg) @ rotation_from_angles(*then_deg)
    return np.degrees(Rotation.from_matrix(wanted.T @ attitude(record)).magnitude())


def write_photo(path, second, pitch_deg=-90, yaw_deg=30, size_px=(64, 48), main=(), gps=(), **tags):
    exif = Image.Exif()
    exif.update(main)
    exif[ExifTags.IFD.Exif] = {0x9003: f"2025:06:01 12:00:{second:02d}", 0xA405: 24}
    place = {1: "S", 2: (33, 30, second), 3: "W", 4: (70, 15, 0), 6: 640}
    exif[ExifTags.IFD.GPSInfo] = place | dict(gps)
    tags = {"RelativeAltitude": "+80.5", "GimbalRollDegree": 0, **tags}
    tags |= {"GimbalPitchDegree": pitch_deg, "GimbalYawDegree": yaw_deg}
    values = " ".join(f'dji:{name}="{value}"' for name, value in tags.items())
    xmp = f'<rdf:RDF xmlns:rdf="r" xmlns:dji="d"><rdf:Description {values}/></rdf:RDF>'
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", size_px).save(path, exif=exif, xmp=xmp.encode())
    return path
