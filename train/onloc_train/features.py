"""Pictures as the network takes them, and a frozen backbone's features kept on disk."""

import hashlib
import uuid
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from tqdm import tqdm

from onloc_edge.errors import InputError
from onloc_train.data.pictures import GROUND_SAMPLES, Picture
from onloc_train.model.backbone import Backbone, normalise
from onloc_train.model.checkpoint import Checkpoint
from onloc_train.model.settings import ModelSettings

# Raise it when the same key would give another picture, as after a change to the renderer.
_CACHE_VERSION = 1
_GPU_BATCH = 32


class Sample(NamedTuple):
    """An image, (3, px, px), or its features, (1 + N, C); and its ground, (rows, rows, 2)."""

    values: Tensor
    ground_ne_m: Tensor

    @classmethod
    def blank(cls, shape: Sequence[int], dtype: torch.dtype) -> "Sample":
        """What stands in a batch for a picture that is not there."""
        ground_ne_m = torch.full((GROUND_SAMPLES, GROUND_SAMPLES, 2), torch.nan)
        return cls(torch.zeros(shape, dtype=dtype), ground_ne_m)


class Images:
    """Makes pictures into network input. `skipped` holds the fault of each unreadable one."""

    def __init__(self, side_px: int) -> None:
        self.side_px = side_px
        self.skipped: dict[str, str] = {}

    def load(self, pictures: Sequence[Picture]) -> list[Sample | None]:
        """A sample for each picture, or None where it cannot be read."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(self._image, pictures))

    def _image(self, picture: Picture) -> Sample | None:
        try:
            shot = picture.shoot(self.side_px)
        except InputError as fault:
            self.skipped[picture.key] = f"{fault.subject}: {fault.cause}"
            return None
        bgr = cv2.resize(shot.bgr, (self.side_px,) * 2, interpolation=cv2.INTER_AREA)
        ground = np.full((1, 1, 2), np.nan) if shot.ground_ne_m is None else shot.ground_ne_m
        ground = cv2.resize(
            ground.astype(np.float32), (GROUND_SAMPLES,) * 2, interpolation=cv2.INTER_AREA
        )
        return Sample(normalise(bgr[None])[0], torch.from_numpy(ground))


class Features(Images):
    """Gives a backbone's float16 features in place of images, computing each only once.

    `backbone` stands in for the pretrained one, which is otherwise loaded on the first miss.
    Without a `cache` folder nothing is kept. `variant` sets a trained backbone's features apart.
    """

    def __init__(
        self,
        settings: ModelSettings,
        cache: Path | None,
        backbone: Backbone | None = None,
        variant: str = "",
    ) -> None:
        super().__init__(settings.input_px)
        self._settings, self._cache, self._backbone = settings, cache, backbone
        self._variant = variant

    @classmethod
    def of(cls, checkpoint: Checkpoint, cache: Path | None) -> "Features":
        """The features that a checkpoint's head takes."""
        if blocks := checkpoint.part("backbone"):
            backbone = checkpoint.backbone().to(best_device())
            return cls(
                checkpoint.settings, cache, backbone, hashlib.sha256(save(blocks)).hexdigest()
            )
        return cls(checkpoint.settings, cache)

    def load(self, pictures: Sequence[Picture]) -> list[Sample | None]:
        samples = [self._cached(picture) for picture in pictures]
        missing = [index for index, sample in enumerate(samples) if sample is None]
        loaded = super().load([pictures[index] for index in missing])
        images = [(index, image) for index, image in zip(missing, loaded, strict=True) if image]
        # A CPU gains nothing from a batch, and alone a picture always gives the same bits.
        size = _GPU_BATCH if best_device().type == "cuda" else 1
        for part in (images[start : start + size] for start in range(0, len(images), size)):
            features = self._run(torch.stack([image.values for _, image in part]))
            for (index, image), values in zip(part, features, strict=True):
                samples[index] = self._keep(pictures[index], Sample(values, image.ground_ne_m))
        return samples

    def stream(self, pictures: Sequence[Picture], label: str) -> Iterator[Sample | None]:
        """As `load`, a few at a time and with a progress bar."""
        with tqdm(desc=label, total=len(pictures), unit="", leave=False, disable=None) as bar:
            for start in range(0, len(pictures), _GPU_BATCH):
                samples = self.load(pictures[start : start + _GPU_BATCH])
                bar.update(len(samples))
                yield from samples

    @torch.no_grad()
    def _run(self, images: Tensor) -> Tensor:
        self._backbone = self._backbone or Backbone(self._settings).to(best_device())
        return self._backbone(images.to(best_device())).half().cpu()

    def _cached(self, picture: Picture) -> Sample | None:
        path = self._path(picture)
        if path and path.exists():
            # A file torn by a power cut is made again.
            with suppress(SafetensorError):
                return Sample(**load(path.read_bytes()))
        return None

    def _keep(self, picture: Picture, sample: Sample) -> Sample:
        if path := self._path(picture):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Not `atomic_file`, which would wait for the disk after each of thousands of pictures.
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(save(sample._asdict()))
            draft.replace(path)
        return sample

    def _path(self, picture: Picture) -> Path | None:
        if not self._cache:
            return None
        model = self._settings
        key = (_CACHE_VERSION, model.backbone, model.input_px, model.read_blocks, picture.key)
        name = hashlib.sha256((repr(key) + self._variant).encode()).hexdigest()
        return self._cache / name[:2] / f"{name[2:32]}.safetensors"


def best_device() -> torch.device:
    """This process's GPU, or else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe_skipped(faults: Collection[str]) -> str:
    """One line on the pictures that could not be read; empty if there were none."""
    return f"Unreadable pictures skipped: {len(faults)}. One is {min(faults)}." if faults else ""
