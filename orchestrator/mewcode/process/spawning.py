"""Starts a process, or says why it cannot start."""

import errno
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from mewcode.errors import MewError


class CannotStart(MewError):
    """The command never ran."""


def spawn(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, stdin: int, merge_stderr: bool
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
    except (ValueError, OSError) as error:
        raise cannot_start(error, argv, cwd, env) from error


def cannot_start(
    error: ValueError | OSError, argv: Sequence[str], cwd: Path, env: Mapping[str, str]
) -> CannotStart:
    if isinstance(error, OSError):
        return CannotStart(f"Cannot start {argv[0]}: {_explain_refusal(error, argv, cwd, env)}")
    return CannotStart(f"Cannot start {argv[0]}: {_explain_value(error, argv, env)}")


def _values(argv: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    arguments = {f"argument {index}": value for index, value in enumerate(argv)}
    return arguments | {f"the environment variable {name}": value for name, value in env.items()}


def _explain_value(error: ValueError, argv: Sequence[str], env: Mapping[str, str]) -> str:
    for name in env:
        if "=" in name or "\0" in name:
            return f"{name!r} cannot be the name of an environment variable. Use letters, digits and '_'."
    for label, value in _values(argv, env).items():
        if "\0" in value:
            return f"{label} holds a NUL character, which only a stream can carry. Pass it by stdin."
        try:
            os.fsencode(value)
        except UnicodeEncodeError:
            return f"{label} holds a character that this system cannot encode. Pass it by stdin."
    return f"{error}."


def _explain_refusal(error: OSError, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    if error.errno == errno.E2BIG:
        size, label = max((len(os.fsencode(value)), label) for label, value in _values(argv, env).items())
        return (
            f"its arguments and environment are too large for this system. The largest is {label}, "
            f"at {size:,} bytes. Pass it by stdin."
        )
    if not os.path.isdir(cwd):
        return f"its working directory {cwd} is missing or is not a folder. Create it, or choose another."
    if not os.access(cwd, os.X_OK):
        return f"its working directory {cwd} cannot be entered. Check the folder's permissions."
    if error.errno == errno.ENOENT:
        return "the program, or its interpreter, was not found. Install it, or add its folder to PATH."
    if error.errno in (errno.EACCES, errno.ENOEXEC):
        return "it is not an executable program. Check its permissions and its #! line."
    return f"{error.strerror}. Check this machine's limits on memory, processes and open files."
