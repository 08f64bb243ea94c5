"""The maps that the simulated aircraft flies over: mostly Châteaugiron, a held-out test map."""

from contextlib import closing
from pathlib import Path

from onloc_edge.area.build import build_area
from onloc_edge.engines import open_engine
from onloc_edge.simulation.geotiff import write_map
from onloc_edge.simulation.scene import Scene
from onloc_edge.simulation.synthetic import synthetic_scene

SIDE_M = 1500.0


def site_files(data: Path, work: Path) -> tuple[Path, Path]:
    """The map and its DEM. The map is cut out once."""
    cut = work / "chateaugiron.tif"
    if not cut.exists():
        scene = Scene.from_maps([data / "maps/chateaugiron_ortho.tif"])
        write_map(scene.cropped(*scene.grid.centre_ne_m, SIDE_M), cut)
    return cut, data / "maps/chateaugiron_dtm_27m.tif"


def tall_town(work: Path) -> Path:
    """The map of the synthetic town that the tests fly, with tall obstacles round its middle."""
    path = work / "synthetic.tif"
    if not path.exists():
        write_map(synthetic_scene(1, 1000), path)
    return path


def area_for(engine_path: Path, map_path: Path, dem: Path | None, work: Path) -> Path:
    """The map's area for this model, built once."""
    with closing(open_engine(engine_path)) as engine:
        area = work / f"{map_path.stem}-{engine.model.model_id}.bin"
        return area if area.exists() else build_area([map_path], engine, area, dem)
