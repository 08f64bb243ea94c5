"""The .plan file: a zip of the TensorRT engine, our compiled kernels and a header."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onloc_edge.atomic import atomic_file
from onloc_edge.embedding import ModelInfo
from onloc_edge.engines.records import ZIP_FAILURES, parse_record
from onloc_edge.engines.references import References
from onloc_edge.errors import InputError
from onloc_edge.settings import Settings

BUILD_AGAIN = "Build it on this computer with `onloc-edge build-engine model.onnx`"
_HEADER, _ENGINE, _KERNELS = "plan.json", "engine.trt", "kernels.cubin"

Precision = Literal["fp16", "fp32"]


class Target(Settings):
    """A plan runs only where all of these are the same."""

    tensorrt: str
    gpu: str
    architecture: str
    kernels_sha256: str


class PlanHeader(Settings):
    """What can be checked before TensorRT sees the engine."""

    format_version: Literal[1] = 1
    onnx_sha256: str
    precision: Precision
    target: Target
    model: ModelInfo
    references: References


@dataclass(frozen=True)
class Plan:
    """A plan in memory. It holds executable code, so load only those that you built."""

    header: PlanHeader
    engine: bytes
    cubin: bytes


def write_plan(plan: Plan, path: Path) -> None:
    """Write it whole or not at all."""
    with atomic_file(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_HEADER, plan.header.model_dump_json())
        archive.writestr(_ENGINE, plan.engine)
        archive.writestr(_KERNELS, plan.cubin)


def read_plan(path: Path) -> Plan:
    """Read it and verify its checksums. This needs no GPU."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = parse_record(PlanHeader, archive.read(_HEADER), path, BUILD_AGAIN)
                return Plan(header, archive.read(_ENGINE), archive.read(_KERNELS))
        except ZIP_FAILURES as error:
            cause = "is truncated, corrupt or not a plan from onloc-edge"
            raise InputError(path, cause, BUILD_AGAIN) from error
