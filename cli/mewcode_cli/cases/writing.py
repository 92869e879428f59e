"""Writes a case as YAML that a person can read and that reads back exactly."""

import hashlib
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from mewcode.errors import InvalidFile, MewError
from mewcode.files.text import MAX_FILE_BYTES
from mewcode.files.yaml_file import parse_document
from mewcode_cli.cases.loading import INCLUDE, LITERAL

# Text above the first of these sizes that lets the case fit goes into files beside it.
_INLINE_LIMITS = (32_000, 2_000, 200)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style = None
    if re.search("[\x85\u2028\u2029\ufeff]", text):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif re.match(r"[-+.\d]", text) or text.lower() in ("true", "false", "null"):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_number(dumper: yaml.SafeDumper, number: float) -> yaml.Node:
    """Without an exponent, which would be read as text."""
    digits = format(Decimal(repr(number)), "f")
    return dumper.represent_scalar("tag:yaml.org,2002:float", digits + ".0" * ("." not in digits))


def write_case(data: dict[str, Any], path: Path) -> None:
    _Dumper.add_representer(str, _represent_text)
    _Dumper.add_representer(float, _represent_number)
    folder = path.with_suffix(".values")
    for limit in _INLINE_LIMITS:
        values: dict[str, bytes] = {}
        lifted = _lifted(data, limit, folder.name, values)
        text = yaml.dump(lifted, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        if len(text.encode()) <= MAX_FILE_BYTES:
            break
    else:
        raise MewError(
            "The run has too many phases for a case file, which holds 1 MiB. Record a shorter one."
        )
    if problems := parse_document(text, str(path)).problems:
        raise InvalidFile(problems)
    (folder if values else path.parent).mkdir(parents=True, exist_ok=True)
    for name, content in values.items():
        (path.parent / name).write_bytes(content)
    path.write_text(text, encoding="utf-8")


def _would_be_misread(value: Any) -> bool:
    """A very long number is read as text, and data that a model wrote must not name a file to include."""
    if isinstance(value, dict):
        return list(value) in ([INCLUDE], [LITERAL])
    return isinstance(value, int | float) and abs(value) >= 1e30


def _lifted(value: Any, limit: int, folder: str, values: dict[str, bytes]) -> Any:
    if _would_be_misread(value):
        return {LITERAL: json.dumps(value)}
    if isinstance(value, dict):
        return {key: _lifted(item, limit, folder, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_lifted(item, limit, folder, values) for item in value]
    if not isinstance(value, str) or (len(value) <= limit and not _NOT_TEXT.search(value)):
        return value
    content = value.encode(errors="surrogateescape")
    name = f"{folder}/{hashlib.sha256(content).hexdigest()[:16]}"
    values[name] = content
    return {INCLUDE: name}
