"""How far a map shows things from where they are. It is a fact of the map, so its area holds it."""

import os
from contextlib import suppress
from pathlib import Path

from onloc_edge.area.archive import file_sha256, write_archive
from onloc_edge.area.area import Area
from onloc_edge.area.layout import HEADER, MapOffset
from onloc_edge.errors import InputError


def require_editable(area: Area) -> None:
    """Refuse now an area that `store_offset` could not replace."""
    target = area.path.resolve()
    if not (os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
        remedy = "Give a copy in a writable folder, or on a board use sudo"
        raise InputError(area.path, "cannot be written, so it cannot take a map offset", remedy)


def store_offset(area: Area, offset: MapOffset | None) -> None:
    """Put the offset into the open area and into its file, which changes whole or not at all."""
    require_editable(area)
    # Opened anew, since a build may have replaced the file while the offset was being measured.
    with Area.open(area.path) as stored:
        if stored.map_id != area.map_id:
            raise InputError(area.path, "has been replaced by another map", "Start again")
        if offset != (old := stored.header).map_offset:
            earlier = old.earlier_offsets | {file_sha256(area.path): old.map_offset}
            header = old.model_copy(update={"map_offset": offset, "earlier_offsets": earlier})
            with write_archive(area.path.resolve()) as archive:
                archive.add(HEADER, header.model_dump_json(indent=1).encode())
                archive.copy_from(stored.archive, but=HEADER)
    area.header = area.header.model_copy(update={"map_offset": offset})


def stored_offset(path: Path) -> tuple[str, MapOffset] | None:
    """The map's identity and offset, if there is a sound area at `path` and it has an offset."""
    with suppress(InputError), Area.open(path) as area:
        if area.header.map_offset:
            return area.map_id, area.header.map_offset
    return None
