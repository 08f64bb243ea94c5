"""The keys and values of a camera file, whichever syntax it is written in."""

import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2

from onloc_edge.errors import InputError
from onloc_edge.formats.files import read_text
from onloc_edge.formats.yaml_file import MAX_YAML_BYTES, read_yaml, read_yaml_text

CALIBRATE = (
    "Give a camera file of ROS, OpenCV, Kalibr, OpenDroneMap or Metashape, or make one with"
    " `calibrate lens`"
)
_OPENCV_MARK = re.compile(r"^%YAML:|opencv-matrix|<opencv_storage", re.MULTILINE)
_YAML_DIRECTIVE = re.compile(r"^%YAML.*", re.MULTILINE)
_INI_NAMES = {
    "width": "image_width",
    "height": "image_height",
    "camera matrix": "camera_matrix",
    "distortion": "distortion_coefficients",
}


def read_keys(path: Path) -> dict[str, Any]:
    """The top-level keys, in lower case, with their values."""
    text = read_text(path, MAX_YAML_BYTES).strip()
    if _OPENCV_MARK.search(text):
        content = _opencv_storage(path)
    elif text.startswith("<"):
        content = _metashape_xml(path, text)
    elif path.suffix.lower() == ".ini":
        content = _ros_ini(text)
    elif path.suffix.lower() == ".json":
        content = _json(path, text)
    else:
        content = read_yaml(path)
    return {str(key).lower(): value for key, value in content.items()}


def numbers(path: Path, content: dict, key: str, count: int | None = None) -> list[float]:
    """A number, a list, a list of rows or a matrix with `data`, as a flat list."""
    value = content.get(key)
    value = value.get("data") if isinstance(value, dict) else value
    rows: list[Any] = value if isinstance(value, list) else [value]
    try:
        found = [float(v) for row in rows for v in (row if isinstance(row, list) else [row])]
    except (TypeError, ValueError, OverflowError):
        found = [math.nan]
    if not all(math.isfinite(number) for number in found):
        raise InputError(path, f"{key} is missing or holds something other than numbers", "Mend it")
    if count is not None and len(found) != count:
        raise InputError(
            path,
            f"{key} has {len(found)} numbers where {count} belong",
            "Write decimals with a point, and check that the file is whole",
        )
    return found


def _opencv_storage(path: Path) -> dict[str, Any]:
    text = _YAML_DIRECTIVE.sub("", read_yaml_text(path))
    # OpenCV tells its three syntaxes apart by their first characters.
    text = text.lstrip() if text.lstrip().startswith(("<", "{")) else f"%YAML:1.0{text}"
    storage = cv2.FileStorage()
    try:
        storage.open(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        content = _plain(storage.root())
    except (cv2.error, UnicodeDecodeError) as error:
        detail = re.search(r"\((\d+)\): ([^'\n]*)", str(error))
        where = f" (line {detail[1]}: {detail[2]})" if detail else ""
        raise InputError(path, f"is not a valid OpenCV file{where}", CALIBRATE) from error
    return content if isinstance(content, dict) else {}


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    if node.isString():
        return node.string()
    return None if node.isNone() else node.real()


def _metashape_xml(path: Path, text: str) -> dict[str, Any]:
    """A lens on its own, or inside an export of a project's cameras."""
    try:
        lenses = list(ElementTree.fromstring(text).iter("calibration"))
    except ElementTree.ParseError as error:
        raise InputError(path, f"is not valid XML ({error})", CALIBRATE) from error
    lenses = [lens for lens in lenses if lens.get("class") == "adjusted"] or lenses
    return {
        "metashape": [
            {"projection": lens.get("type", "frame")}
            | {name: size for node in lens.findall("resolution") for name, size in node.items()}
            | {node.tag.lower(): (node.text or "").strip() for node in lens}
            for lens in lenses
        ]
    }


def _json(path: Path, text: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not valid JSON ({error})", CALIBRATE) from error
    # OpenSfM's reconstruction.json is a list of models, each with its cameras.
    content = content[0] if isinstance(content, list) and content else content
    return content if isinstance(content, dict) else {}


def _ros_ini(text: str) -> dict[str, Any]:
    """Videre's format: a name on one line, and its numbers on those that follow."""
    content: dict[str, list[str]] = {}
    values: list[str] = []
    for raw_line in text.splitlines():
        line = re.split("[#;]", raw_line)[0].strip().lower()
        if re.match(r"[-+.\d]", line):
            values += line.split()
        elif line:
            values = []
            content.setdefault(_INI_NAMES.get(line, line), values)
    return content
