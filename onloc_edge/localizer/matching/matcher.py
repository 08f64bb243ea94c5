"""One frame against the map, near a pose."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from onloc_edge.localizer.matching.align import Alignment, align, coarse_resolution_m
from onloc_edge.localizer.matching.blocks import Overlay
from onloc_edge.localizer.matching.prior import AttitudeHeightPrior
from onloc_edge.localizer.matching.register import Registration, register
from onloc_edge.localizer.matching.repeats import SlidFits, slide
from onloc_edge.localizer.measurement import PosePrior
from onloc_edge.localizer.pose import Pose

Stage = Callable[[str], AbstractContextManager[object]]

# Unrelated ground scores up to about this in alignment; below it, registration is a waste of time.
_PROMISING_SCORE = 6.5
# A registration with this log likelihood ratio is worth repeating, on a drape from its own result.
_WORTH_REFINING = 3.0
# Sliding keeps its pixel size while the view's stays within this ratio, so that fits can be summed.
_SAME_RESOLUTION_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class Matcher:
    """`stage` is entered around each step by name."""

    overlay: Overlay
    stage: Stage

    def follow(self, predicted: PosePrior) -> Registration | None:
        """Register the frame where it is predicted."""
        with self.stage("register"):
            return register(self.overlay, predicted.pose, predicted)

    def align(self, pose: Pose) -> Alignment:
        """The best shift, scale and turn near a rough pose."""
        with self.stage("align"):
            return align(self.overlay, pose)

    def align_best(self, poses: Iterable[Pose]) -> tuple[Pose, Alignment]:
        """The rough pose that aligns best, and its alignment."""
        return max(((pose, self.align(pose)) for pose in poses), key=lambda pair: pair[1].score)

    def register_aligned(
        self, aligned: Alignment, known: AttitudeHeightPrior, least: float = _WORTH_REFINING
    ) -> Registration | None:
        """Register the frame where alignment put it, if a first try has the `least` evidence."""
        if aligned.score < _PROMISING_SCORE:
            return None
        with self.stage("register"):
            prior = known.at(aligned.pose)
            first = register(self.overlay, aligned.pose, prior)
            if first is None or first.log_likelihood_ratio < least:
                return None
            return register(self.overlay, first.pose, prior)

    def slide(self, pose: Pose, like: SlidFits | None) -> SlidFits:
        """The view's fits round its place, at the pixel size of earlier ones if that suits."""
        resolution_m = coarse_resolution_m(self.overlay, pose)
        ratio = like.resolution_m / resolution_m if like else 0.0
        if like and 1 / _SAME_RESOLUTION_RATIO < ratio < _SAME_RESOLUTION_RATIO:
            resolution_m = like.resolution_m
        with self.stage("verify"):
            return slide(self.overlay, pose, resolution_m)
