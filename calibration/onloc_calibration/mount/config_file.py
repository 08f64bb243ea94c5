"""Putting a calibration into a config file, and leaving the rest of the file as it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from onloc_edge.area import stray_offset
from onloc_edge.atomic import atomic_file, keep_rights
from onloc_edge.config import FORMAT_VERSION
from onloc_edge.errors import InputError
from onloc_edge.formats.yaml_file import read_yaml_text
from onloc_edge.localizer.settings import LocalizerSettings

Content = dict[str, Any]


@contextmanager
def writing_calibration(settings: LocalizerSettings, path: Path) -> Iterator[None]:
    """Replace `localizer.calibration` if the block succeeds. A new file gets all the settings."""

    def edit(content: Content) -> None:
        if not content:
            changed = settings.model_dump(mode="json", exclude_defaults=True)
            content.update(version=FORMAT_VERSION, localizer=changed)
        if "version" in content:
            content["version"] = FORMAT_VERSION
        section = _calibration_section(content)
        section.update(settings.calibration.model_dump(mode="json", exclude_none=True))
        # Version 1 wrote these even where it had measured no offset.
        for key in stray_offset.KEYS:
            if section.get(key) == 0:
                del section[key]

    with _editing(path, edit):
        yield


@contextmanager
def removing_offset(path: Path) -> Iterator[None]:
    """Remove the map offset of version 1 if the block succeeds."""

    def edit(content: Content) -> None:
        for key in stray_offset.KEYS:
            _calibration_section(content).pop(key, None)

    with _editing(path, edit):
        yield


def _calibration_section(content: Content) -> Content:
    section = content
    for key in ("localizer", "calibration"):
        if section.get(key) is None:
            section[key] = {}
        section = section[key]
    return section


@contextmanager
def _editing(path: Path, edit: Callable[[Content], None]) -> Iterator[None]:
    """The new file is written before the block and put in place after it."""
    editor = YAML()
    editor.preserve_quotes = True
    editor.width = 4096
    text = read_yaml_text(path) if path.exists() else ""
    try:
        content = editor.load(text)
    except YAMLError as error:
        raise InputError(path, f"cannot be edited ({error})", "Name a new file") from error
    # A file of comments alone has no content to carry them.
    preface = f"{text.rstrip()}\n" if content is None and text.strip() else ""
    content = {} if content is None else content
    edit(content)

    # The file may be a link into the system's config folder, and readable only by a group.
    target = path.resolve()
    with atomic_file(target) as draft:
        with draft.open("w", encoding="utf-8") as file:
            file.write(preface)
            editor.dump(content, file)
        keep_rights(target, draft)
        yield
