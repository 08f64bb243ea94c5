"""Inputs in their first formats, which every release opens, for a checkout to be compared with."""

from pathlib import Path
from unittest import mock

from onloc_edge.area import archive
from onloc_edge.area.area import Area
from onloc_edge.area.layout import HEADER
from onloc_edge.atomic import atomic_folder
from onloc_edge.flight.layout import NOTES_FILE, read_notes

# The first release refuses any other field.
_HEADER_FIELDS = {
    *("plane", "grid", "token_grid", "terrain_grid"),
    *("model_id", "descriptor_size", "token_size", "sources"),
}


def area(path: Path) -> Path:
    """A copy beside it, without what later versions added, such as its map offset."""
    copy = path.with_suffix(".v1.bin")
    if not copy.exists() or copy.stat().st_mtime < path.stat().st_mtime:
        with (
            Area.open(path) as source,
            mock.patch.object(archive, "FORMAT_VERSION", 1),
            archive.write_archive(copy) as writer,
        ):
            header = source.header.model_dump_json(include=_HEADER_FIELDS)
            writer.add(HEADER, header.encode())
            writer.copy_from(source.archive, but=HEADER)
    return copy


def flight(folder: Path) -> Path:
    """A folder of links beside it, unless it is of version 1 already."""
    notes, copy = read_notes(folder)[0], folder.with_name(f"{folder.name}.v1")
    if notes.version == 1 or not (folder / NOTES_FILE).exists():
        return folder
    if not copy.exists():
        with atomic_folder(copy) as draft:
            for path in folder.iterdir():
                if path.name != NOTES_FILE:
                    (draft / path.name).symlink_to(path.resolve())
            older = notes.model_copy(update={"version": 1})
            (draft / NOTES_FILE).write_text(older.model_dump_json(exclude_none=True))
    return copy
