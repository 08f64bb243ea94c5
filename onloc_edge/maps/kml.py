"""Outlines and routes in KML or KMZ, as Google Earth and DJI's mission planners save them."""

import re
import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from onloc_edge.errors import InputError
from onloc_edge.maps.region import Shapes

_SAVE_AGAIN = "Save it again from the program that drew it"


def unpacked(path: Path, max_bytes: int) -> bytes:
    """A KMZ's document. In DJI's, the waylines are what is flown and the template only a draft."""
    try:
        with zipfile.ZipFile(path) as archive:
            for suffix in (".wpml", ".kml"):
                for member in archive.infolist():
                    if (
                        member.filename.lower().endswith(suffix)
                        and "/._" not in f"/{member.filename}"
                    ):
                        if member.file_size > max_bytes:
                            raise InputError(
                                path, "unpacks to more than the limit of an outline", "Simplify it"
                            )
                        return archive.read(member)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(path, f"is a damaged KMZ ({error})", _SAVE_AGAIN) from error
    raise InputError(path, "is a ZIP file with no KML in it", "Name a KMZ, or the file itself")


def kml_shapes(path: Path, document: bytes) -> Shapes:
    """Every placemark's geometry. Numbers that are not raise `ValueError`."""
    try:
        root = ElementTree.fromstring(re.sub(rb"^(\xef\xbb\xbf)?\s*", b"", document))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(path, f"is not valid KML ({error})", _SAVE_AGAIN) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    polygons = [
        [
            _points(ring)
            for side in ("outer", "inner")
            for ring in polygon.iterfind(f"{side}boundaryis/linearring")
        ]
        for polygon in root.iterfind(".//placemark//polygon")
    ]
    polygons += [
        [_points(ring)]
        for holder in ("placemark", "multigeometry")
        for ring in root.iterfind(f".//{holder}/linearring")
    ]
    routes = [
        _points(line)
        for kind in ("linestring", "point")
        for line in root.iterfind(f".//placemark//{kind}")
    ]
    for track in root.iter("track"):
        places = [(coord.text or "").split()[1::-1] for coord in track.iter("coord")]
        routes.append(np.array([place for place in places if place], float))
    routes += _waylines(root)
    return [rings for rings in polygons if rings and all(map(len, rings))], [
        r for r in routes if len(r)
    ]


def _waylines(root: Element) -> list[np.ndarray]:
    """DJI numbers its waypoints within each folder, and flies the folders in turn."""
    route = []
    for folder in root.iter("folder"):
        marks = folder.findall("placemark[index][point]")
        marks.sort(key=lambda mark: int(mark.findtext("index", "")))
        route += [_points(mark)[0] for mark in marks]
    if root.findtext(".//finishaction", "").strip() == "gotoFirstWaypoint":
        route += route[:1]
    return [np.array(route)]


def _points(geometry: Element) -> np.ndarray:
    """(N, 2) latitudes and longitudes, of tuples that may have spaces after their commas."""
    text = re.sub(r"\s*,\s*", ",", geometry.findtext(".//coordinates", ""))
    places = [place.split(",") for place in text.split()]
    # More than three numbers means decimal commas.
    if any(not 2 <= len(place) <= 3 for place in places):
        raise ValueError(text)
    return np.array([place[1::-1] for place in places], float)
