"""Commands that prepare an area and describe files."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from onloc_edge.errors import InputError

commands = typer.Typer()
# Counting pixels along an outline errs by less than the rest.
_WHOLLY_COVERED = 0.98


@commands.command()
def gallery(
    maps: Annotated[
        list[str],
        typer.Argument(
            metavar="MAP...",
            help="Georeferenced pictures, or a WMS, WMTS or XYZ address. The first lies on top.",
        ),
    ],
    engine: Annotated[Path, typer.Option(help="The model: an .onnx or a .plan file.")],
    out: Annotated[Path, typer.Option(help="The area file to write.")],
    dem: Annotated[str | None, typer.Option(help="Terrain heights above sea level.")] = None,
    dem_unit: Annotated[
        str | None, typer.Option(help="m or ft, in place of what the DEM states.")
    ] = None,
    crs: Annotated[
        str | None, typer.Option(help="The maps' coordinate system, such as EPSG:32633.")
    ] = None,
    bounds: Annotated[
        str | None, typer.Option(metavar="W,S,E,N", help="Keep this box, in degrees.")
    ] = None,
    within: Annotated[
        Path | None,
        typer.Option(help="Keep an outline (GeoJSON, KML), or a corridor along a mission."),
    ] = None,
    margin_m: Annotated[
        float | None, typer.Option(help="The corridor's reach to each side.", show_default="500")
    ] = None,
    dem_geoid_m: Annotated[
        float | None,
        typer.Option(help="For a DEM of ellipsoidal heights: sea level above the ellipsoid."),
    ] = None,
    align: Annotated[
        bool, typer.Option("--align", help="Move overlapping maps onto the first one named.")
    ] = False,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Accept a route that leaves the imagery.")
    ] = False,
) -> None:
    """Turn maps into the area file that the aircraft carries. Run it again to resume."""
    from onloc_edge.area.area import Area
    from onloc_edge.area.build import build_area
    from onloc_edge.engines import open_engine
    from onloc_edge.inspection.facts import span
    from onloc_edge.maps.cuts import parse_bounds, read_cut

    if bounds is not None and within:
        raise InputError("--bounds", "cannot be combined with --within", "Give one of them")
    if margin_m is not None and not within:
        raise InputError("--margin-m", "has no route to widen", "Add --within")
    for flag, value in (("--dem-unit", dem_unit), ("--dem-geoid-m", dem_geoid_m)):
        if value is not None and not dem:
            raise InputError(flag, "has no DEM to apply to", "Add --dem")
    region = parse_bounds(bounds) if bounds is not None else None
    if within:
        region = read_cut(within, margin_m)
    with closing(open_engine(engine)) as model:
        build_area(
            maps,
            model,
            out,
            dem,
            dem_unit,
            crs,
            region,
            progress=True,
            dem_geoid_m=dem_geoid_m,
            align=align,
            allow_gaps=allow_gaps,
        )
    with Area.open(out) as area:
        centres_ne_m = area.patch_centres_ne_m
        summary = f"{out}: {len(centres_ne_m)} patches, {out.stat().st_size / 1e6:.1f} MB"
        if area.terrain:
            # Feet that no file declared show here, before they are flown.
            summary += f", ground at {span(area.terrain.elevation_m(centres_ne_m), ' m')}"
        if region and (share := area.covered_km2() / region.area_km2()) < _WHOLLY_COVERED:
            summary += f". The imagery covers only {share:.0%} of {region.name}"
    typer.echo(summary)


@commands.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="Any file or flight folder that a command takes.")],
    out: Annotated[
        Path | None,
        typer.Option(help="An area's picture of weak places.", show_default="NAME-weak.png"),
    ] = None,
    crs: Annotated[str | None, typer.Option(help="A map's coordinate system.")] = None,
) -> None:
    """Check and describe a file. For an area, also draw where localization will be weak."""
    from tqdm import tqdm

    from onloc_edge.area.archive import is_area
    from onloc_edge.area.area import Area
    from onloc_edge.cli.describe import describe
    from onloc_edge.inspection.picture import draw_weakness
    from onloc_edge.inspection.weakness import weaknesses

    facts = describe(file, crs)
    has_picture = file.is_file() and is_area(file)
    if out and not has_picture:
        raise InputError(file, "is not an area, so it has no picture", "Leave out --out")
    if out and out.suffix.lower() != ".png":
        raise InputError(out, "is not a name for a PNG picture", "End it in .png")
    typer.echo(facts)
    if has_picture:
        out = out or Path(f"{file.stem}-weak.png")
        with Area.open(file) as area:
            count = len(area.patch_centres_ne_m)
            found = list(tqdm(weaknesses(area), "weak places", count, leave=False, disable=None))
            draw_weakness(area, found, out)
        typer.echo(f"\n{1 - found.count(None) / count:.0%} of the area is weak: see {out}")
