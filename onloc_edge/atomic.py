"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from onloc_edge.errors import InputError


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A scratch folder beside `target`, so that the final rename stays on one file system."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    except OSError as error:
        raise InputError(
            target, f"cannot be written ({error.strerror})", "Choose a writable folder"
        ) from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to; it replaces `target` only if the block succeeds."""
    if target.is_dir():
        raise InputError(target, "is a folder", "Name a file to write")
    with _staging(target) as folder:
        draft = folder / target.name
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)


def keep_rights(target: Path, draft: Path) -> None:
    """Give a draft the mode and, if allowed, the owner of any file that it will replace."""
    if target.exists():
        shutil.copymode(target, draft)
        with suppress(PermissionError):
            shutil.chown(draft, target.stat().st_uid, target.stat().st_gid)


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder to fill; it becomes `target`, which must be absent or empty."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(target, "already exists", "Name a new or empty folder")
    target = target.resolve()
    with _staging(target) as folder:
        draft = folder / target.name
        draft.mkdir()
        yield draft
        draft.replace(target)
