"""Where the aircraft really was: for scoring and calibration, never for the localizer."""

from pathlib import Path

import numpy as np

from onloc_edge.errors import InputError
from onloc_edge.flight.folder import Flight, image_name
from onloc_edge.flight.layout import FRAMES_FILE, TRUTH_COLUMNS, TRUTH_FILE, read_notes
from onloc_edge.flight.retiming import neighbours_earlier
from onloc_edge.formats.table import read_table
from onloc_edge.geometry.attitude import wrap_deg

Truth = dict[str, tuple[float, float]]


def read_truth(folder: Path) -> Truth:
    """Latitude and longitude by image, at its timestamp. Empty when there is no truth.csv."""
    path = folder / TRUTH_FILE
    if not path.exists():
        return {}
    truth: Truth = {}
    for row in read_table(path, TRUTH_COLUMNS, may_be_torn=read_notes(folder)[0].is_recording):
        position = (row.numbers.get("lat_deg", 0.0), row.numbers.get("lon_deg", 0.0))
        # A receiver with no fix reports 0, 0.
        if any(position) and truth.setdefault(image_name(row), position) != position:
            raise InputError(
                path, f"line {row.line} gives {image_name(row)} a second position", "Keep one row"
            )
    return truth


def truth_at_exposure(flight: Flight) -> Truth:
    """The truth of the flight's frames, moved in time as `with_delay` moved their attitudes."""
    truth = read_truth(flight.path)
    known = [record for record in flight.frames if record.image in truth]
    if truth and not known:
        raise InputError(
            flight.path / TRUTH_FILE,
            f"names none of the images in {FRAMES_FILE} (its first is {next(iter(truth))})",
            "Spell the image paths alike in both",
        )
    if not flight.shift_s:
        return {record.image: truth[record.image] for record in known}
    times_s = np.array([record.observation.time_s for record in known])
    moved = {}
    for record, (a, b, share) in zip(
        known, neighbours_earlier(times_s, flight.shift_s), strict=True
    ):
        (lat_a, lon_a), (lat_b, lon_b) = truth[known[a].image], truth[known[b].image]
        lon_deg = wrap_deg(lon_a + share * wrap_deg(lon_b - lon_a))
        moved[record.image] = (lat_a + share * (lat_b - lat_a), lon_deg)
    return moved
