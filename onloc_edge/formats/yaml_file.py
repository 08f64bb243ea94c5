"""YAML files, and the settings in them, with errors of one line."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from onloc_edge.atomic import atomic_file
from onloc_edge.errors import InputError
from onloc_edge.formats.files import MEGABYTE, read_text

# A config or a calibration is a few kilobytes, and the parser needs seconds for a megabyte.
MAX_YAML_BYTES = 1 * MEGABYTE
# OpenCV's is no valid directive, and under YAML 1.1 a heading typed as 045 would be octal.
_DIRECTIVE = re.compile(r"^%YAML[: ]1\.\d.*", re.MULTILINE)
# The parser's own words go on to quote both values, and one may be a password.
_REPEATED_KEY = re.compile(r'found duplicate key "(.*?)".*', re.DOTALL)
# A number, a time or a word is quoted in an error. Anything else may be a camera's address.
_PLAIN_VALUE = re.compile(r"[\w.,:+°% -]{1,40}")
# A pipeline that is folded over lines is hard to edit.
_UNFOLDED_WIDTH = 4096

Model = TypeVar("Model", bound=BaseModel)


def read_yaml_text(path: Path) -> str:
    """The file's text, without the harmless things that a YAML parser would reject."""
    if path.is_file() and path.stat().st_size == 0:
        return ""
    text = _DIRECTIVE.sub("", read_text(path, MAX_YAML_BYTES))
    # Neither can be seen: a no-break space pasted from a web page, and a tab at a line's end.
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    return re.sub(r"(?<![ \t])[ \t]+$", "", text, flags=re.MULTILINE)


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's top-level keys and values; an empty file has none."""
    reader = YAML(typ="safe", pure=True)
    try:
        content = reader.load(read_yaml_text(path))
    except MarkedYAMLError as error:
        problem = _REPEATED_KEY.sub(r"the key \1 appears twice", str(error.problem))
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(
            path,
            f"is not valid YAML ({line}{problem})",
            "Indent with spaces, never tabs, and put Windows paths in single quotes",
        ) from error
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(path, f"is not valid YAML ({error})", "Save it as UTF-8 text") from error
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise InputError(path, "holds no keys", "Write it as lines of `key: value`")
    return content


def write_yaml(content: Mapping[str, Any], path: Path) -> None:
    """Write plain values in their given order. Floats read back exactly."""
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style, writer.width = False, _UNFOLDED_WIDTH
    writer.representer.sort_base_mapping_type_on_output = False
    with atomic_file(path) as draft:
        writer.dump(dict(content), draft)


def parse_settings(content: dict[str, Any], settings_class: type[Model], path: Path) -> Model:
    """Validate what was read from `path`, naming the first key that is wrong."""
    try:
        return settings_class.model_validate(_without_empty_sections(content, settings_class))
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(path, *_explain(fault, settings_class)) from error


def require_version(path: Path, version: object, newest: int) -> None:
    """Refuse a file from a later release before its unknown keys cause a misleading error."""
    if isinstance(version, int) and version > newest:
        raise InputError(
            path,
            f"has format version {version}, and this release reads up to {newest}",
            "Upgrade onloc-edge",
        )


def _section_class(parent: type[BaseModel], key: object) -> type[BaseModel] | None:
    field = parent.model_fields.get(str(key))
    options: tuple[Any, ...] = (field.annotation, *get_args(field.annotation)) if field else ()
    return next((kind for kind in options if hasattr(kind, "model_fields")), None)


def _without_empty_sections(content: dict, settings_class: type[BaseModel]) -> dict:
    """A section whose lines are all commented out means its defaults."""
    kept = {}
    for key, value in content.items():
        section = _section_class(settings_class, key)
        if section and isinstance(value, dict):
            kept[key] = _without_empty_sections(value, section)
        elif not section or value is not None:
            kept[key] = value
    return kept


def _explain(fault: Mapping[str, Any], settings_class: type[BaseModel]) -> tuple[str, str]:
    """A validation fault as a cause and a remedy."""
    key = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "missing":
        return f"the key {key} is missing", "Add it"
    if fault["type"] == "extra_forbidden":
        for part in fault["loc"][:-1]:
            settings_class = _section_class(settings_class, part) or settings_class
        known = list(settings_class.model_fields)
        close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), known, n=1)
        remedy = f"The nearest is {close[0]}" if close else f"Use one of {', '.join(known)}"
        # A comma in an address, between braces, makes a key of the rest of the address.
        if not _PLAIN_VALUE.fullmatch(str(fault["loc"][-1])):
            return "a value is cut in two", "Put each address and pipeline in quotes"
        return f"unknown key {key}", remedy
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "model_type":
        reason = "it should be a section of indented keys"
    value = fault["input"]
    shown = f" ({value})" if _PLAIN_VALUE.fullmatch(str(value)) else ""
    remedy = "Correct it"
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+,\d+", value):
        remedy = "Write decimals with a point"
    return (f"wrong value for {key}{shown}: {reason}" if key else reason), remedy
