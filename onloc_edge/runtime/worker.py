"""The localizer on a thread of its own, so that a long search holds up nothing else."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from onloc_edge.area.area import Area
from onloc_edge.engines import open_engine
from onloc_edge.engines.onnx_engine import OnnxEngine
from onloc_edge.errors import InputError, OnlocError
from onloc_edge.flight.folder import FrameSizeError
from onloc_edge.flight.layout import Anchor
from onloc_edge.geometry.camera import Camera
from onloc_edge.localizer.localizer import Localizer
from onloc_edge.localizer.settings import LocalizerSettings
from onloc_edge.localizer.verdict import Status, Verdict
from onloc_edge.observation import Observation

_log = logging.getLogger(__name__)

# One odd frame is not worth the seconds that a restart costs; a broken engine fails every time.
_MAX_FAILURES_IN_A_ROW = 3
_CLOSE_WAIT_S = 1.0
# Frames wait their turn behind one that is matched with the map. A longer backlog is skipped.
MAX_BACKLOG_S = 0.15


@dataclass(frozen=True, eq=False)
class Job:
    """A frame to locate, after a `reset` and then an `anchor` if it asks for them."""

    read: Callable[[], np.ndarray]
    observation: Observation
    reset: bool = False
    anchor: Anchor | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """`frame_bgr` is None when the frame could not be read or the localizer failed on it."""

    job: Job
    verdict: Verdict
    frame_bgr: np.ndarray | None = None
    cpu_s: float = 0.0


class Worker(Protocol):
    """Takes one job at a time. Neither method blocks."""

    def submit(self, job: Job) -> None:
        """Start a job, once the last one's result has been collected."""

    def poll(self) -> Result | None:
        """The result, once. Raises `OnlocError` if there will be no more."""


@contextmanager
def open_localizer(
    engine_path: Path,
    area: Area,
    lens: Camera,
    settings: LocalizerSettings,
    takeoff_elevation_m: float | None = None,
) -> Iterator[Localizer]:
    """A localizer with its engine, for the calling thread alone."""
    with closing(open_engine(engine_path)) as engine, ThreadPoolExecutor(1, "search") as pool:
        # A GPU's engine serves one thread, and is quick enough not to need another.
        executor = pool if isinstance(engine, OnnxEngine) else None
        yield Localizer(area, engine, lens, settings, takeoff_elevation_m, executor=executor)


class JobRunner:
    """Does jobs, and outlasts a localizer that fails now and then."""

    def __init__(self, localizer: Localizer) -> None:
        self._localizer, self._failures = localizer, 0

    def __call__(self, job: Job) -> Result:
        """The job's result. Raises `OnlocError` when failures persist."""
        unreadable = Result(job, Verdict(job.observation.time_s, Status.UNREADABLE_FRAME))
        if self._failures and not job.reset:
            job = Job(job.read, job.observation, True, job.anchor)
        try:
            frame_bgr = job.read()
        except FrameSizeError:
            raise
        except InputError as fault:
            _log.warning("%s The frame is skipped.", fault)
            return unreadable
        started_s = time.thread_time()
        try:
            if job.reset:
                self._localizer.reset()
            job = self._anchored(job)
            verdict = self._localizer.locate(frame_bgr, job.observation)
        except Exception as error:
            self._failures += 1
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            if self._failures >= _MAX_FAILURES_IN_A_ROW:
                raise OnlocError(
                    f"the localizer failed on {self._failures} frames in a row ({cause})."
                    " Check the engine with `onloc-edge doctor`."
                ) from error
            _log.warning("the localizer failed on a frame (%s)", cause)
            return unreadable
        self._failures = 0
        return Result(job, verdict, frame_bgr, time.thread_time() - started_s)

    def _anchored(self, job: Job) -> Job:
        """The job as it was done. A landing far off the area is no fault of the localizer's."""
        if job.anchor:
            try:
                self._localizer.anchor(*job.anchor)
            except InputError as fault:
                _log.warning("the anchor is not used: %s", fault.cause)
                return replace(job, anchor=None)
        return job


class ThreadWorker:
    """Opens the localizer on its thread, as engines demand, and returns once it is ready."""

    def __init__(self, opener: Callable[[], AbstractContextManager[Localizer]]) -> None:
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Result | Exception | None] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=self._run, args=[opener], name="localizer", daemon=True
        )
        self._thread.start()
        if isinstance(failure := self._results.get(), Exception):
            raise failure

    def submit(self, job: Job) -> None:
        """Start a job."""
        self._jobs.put(job)

    def poll(self) -> Result | None:
        """The result, once."""
        result = None if self._results.empty() else self._results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        """Close the engine, unless a search outlasts the wait."""
        self._jobs.put(None)
        self._thread.join(_CLOSE_WAIT_S)

    def _run(self, opener: Callable[[], AbstractContextManager[Localizer]]) -> None:
        try:
            with opener() as localizer:
                run_job = JobRunner(localizer)
                self._results.put(None)
                while job := self._jobs.get():
                    self._results.put(run_job(job))
        except Exception as error:
            self._results.put(error)
