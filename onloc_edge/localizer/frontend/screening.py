"""Frames that are not worth matching: dark or blank."""

import cv2
import numpy as np

from onloc_edge.localizer.frontend.preview import Preview
from onloc_edge.localizer.verdict import Status

# With 99 % of the picture under this grey level, what remains is noise and a few lamps.
_DARKEST_LEVEL = 16
# Mean absolute detail, in grey levels, of fog, cloud or a covered lens.
_LEAST_DETAIL = 0.5


def screen(preview: Preview) -> Status | None:
    """Why this picture is useless, if it is."""
    if np.count_nonzero(preview.grey > _DARKEST_LEVEL) < 0.01 * preview.grey.size:
        return Status.TOO_DARK
    if cv2.mean(cv2.absdiff(preview.detail, 128))[0] < _LEAST_DETAIL:
        return Status.FEATURELESS
    return None
