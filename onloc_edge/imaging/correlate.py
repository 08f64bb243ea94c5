"""The arithmetic of registration, on plain arrays. An engine with a GPU may do it instead."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from onloc_edge.imaging.orientation import orientation_features


@dataclass(frozen=True, eq=False)
class BlockPictures:
    """A view and the map under it, as uint8 with boolean masks, and N blocks of the view.

    The map has `reach_px` more on every side. `rows` and `cols`, (N,), are top-left corners.
    """

    view_grey: np.ndarray
    seen: np.ndarray
    map_grey: np.ndarray
    mapped: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    side_px: int
    reach_px: int


@runtime_checkable
class Correlator(Protocol):
    """An engine that has its own `correlate_blocks`."""

    def correlate_blocks(self, pictures: BlockPictures) -> np.ndarray:
        """The same result as this module's function."""


def correlate_blocks(pictures: BlockPictures) -> np.ndarray:
    """(N, 2 reach + 1, 2 reach + 1) float32 sums of products of the two pictures' features."""
    side, reach, at = pictures.side_px, pictures.reach_px, np.s_[:, pictures.rows, pictures.cols]
    size, shifts = side + 2 * reach, 2 * reach + 1
    view = orientation_features(pictures.view_grey, pictures.seen)
    around = orientation_features(pictures.map_grey, pictures.mapped)
    blocks = sliding_window_view(view, (side, side), axis=(1, 2))[at]
    windows = sliding_window_view(around, (size, size), axis=(1, 2))[at]
    # One axis at a time, so that rows of padding and unwanted shifts are never transformed.
    spectra = scipy.fft.fft(scipy.fft.fft(blocks, size, axis=-1), size, axis=-2, overwrite_x=True)
    np.conjugate(spectra, out=spectra)
    spectra *= scipy.fft.fft2(windows, overwrite_x=True)
    by_row = scipy.fft.ifft(spectra[0] + spectra[1], axis=-2, overwrite_x=True)[:, :shifts]
    return np.ascontiguousarray(scipy.fft.ifft(by_row, axis=-1)[..., :shifts].real)
