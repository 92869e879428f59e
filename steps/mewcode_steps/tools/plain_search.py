"""Stands in for ripgrep, with the same output. It reads a JSON request from stdin.

It runs as a program of its own because nothing can interrupt Python's `re` inside a process.
"""

import io
import itertools
import json
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mewcode.files.encodings import SAMPLE_BYTES, Encoding, detect_encoding, marked_encoding
from mewcode_steps.tools.ignore_rules import IgnoreRules

MAX_DETECTED_BYTES = 1_000_000
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}


def compile_pattern(pattern: str) -> re.Pattern[str]:
    # Python would accept `[[:digit:]]` and mean something else by it.
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
    with warnings.catch_warnings(action="ignore"):
        return re.compile(pattern)


def walk(top: Path, rules: IgnoreRules) -> Iterator[str]:
    pending = [(top, rules)]
    while pending:
        folder, rules = pending.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name == ".git" or rules.ignores(entry.path, is_folder):
                    continue
                if is_folder:
                    pending.append((Path(entry.path), rules.entering(Path(entry.path))))
                elif entry.is_file(follow_symlinks=False):
                    yield entry.path


def matching_lines(path: str, pattern: re.Pattern[str], *, skip_binary: bool) -> Iterator[tuple[int, str]]:
    with suppress(OSError), open(path, "rb") as file:
        sample = file.read(SAMPLE_BYTES)
        encoding = marked_encoding(sample) or Encoding()
        if skip_binary and b"\0" in sample and "\0" in sample.decode(encoding.name, "replace"):
            return
        if not (encoding.mark or b"\0" in sample):
            encoding = (
                detect_encoding(sample + file.read(MAX_DETECTED_BYTES) + file.readline(4096)) or encoding
            )
        file.seek(len(encoding.mark))
        for number, line in enumerate(io.TextIOWrapper(file, encoding.name, "replace", newline="\n"), 1):
            if skip_binary and "\0" in line:
                return
            line = line.removesuffix("\n").removesuffix("\r")
            if pattern.search(line):
                yield number, line


def _files(request: dict[str, Any], pattern: re.Pattern[str] | None) -> Iterator[bytes]:
    top = Path(request["folder"])
    start = len(os.path.join(top, ""))
    named = (os.path.join(top, name) for name in request.get("among", ()))
    for path in named if "among" in request else walk(top, IgnoreRules.for_folder(top, request["scope"])):
        if path.endswith(request["suffix"]) and (
            pattern is None or any(matching_lines(path, pattern, skip_binary=True))
        ):
            yield os.fsencode(path[start:]) + b"\0"


def _lines(request: dict[str, Any], pattern: re.Pattern[str]) -> Iterator[bytes]:
    for name in request["files"]:
        found = matching_lines(os.path.join(request["folder"], name), pattern, skip_binary=False)
        for number, line in itertools.islice(found, request["max_count"]):
            yield os.fsencode(name) + f"\0{number}:{line[: request['max_columns']]}\n".encode()


def main() -> None:
    # The caller stops a search long before this, unless the caller was killed.
    signal.alarm(120)
    request = json.load(sys.stdin)
    try:
        pattern = None if request["pattern"] is None else compile_pattern(request["pattern"])
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"The pattern is not a valid regular expression: {error}. Escape ( [ {{ . * + ? with \\.")
    output = _lines(request, pattern) if pattern and "files" in request else _files(request, pattern)
    with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        stream.writelines(output)


if __name__ == "__main__":
    main()
