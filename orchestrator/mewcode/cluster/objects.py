"""Moves git objects through PostgreSQL, as packs of what the remote does not have."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mewcode.base.errors import MewError
from mewcode.journal.postgres import PostgresStore
from mewcode.process.git import Git

MAX_PACK_BYTES = 256_000_000
_PREFIX = "pack-"
_OBJECT_ID = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")


def snapshots_in(value: Any) -> Iterator[str]:
    """The tree and commit of whatever looks like a stored snapshot, so that no kind of record is missed."""
    if isinstance(value, dict):
        for item in value.values():
            yield from snapshots_in(item)
    elif isinstance(value, list):
        if len(value) in (2, 3) and _is_id(value[0]) and (value[1] is None or _is_id(value[1])):
            yield from filter(None, value[:2])
        else:
            for item in value:
                yield from snapshots_in(item)


def _is_id(value: Any) -> bool:
    return isinstance(value, str) and _OBJECT_ID.fullmatch(value) is not None


def with_trees(commits: Sequence[str]) -> list[str]:
    """git leaves out a commit's files only if its tree is named too."""
    return [*commits, *(f"{commit}^{{tree}}" for commit in commits)]


async def existing(git: Git, names: Iterable[str]) -> list[str]:
    answer = await git.run("cat-file", "--batch-check=%(objectname)", stdin=_lines(names))
    return [line for line in answer.decode().splitlines() if _is_id(line)]


async def make_pack(git: Git, wanted: Sequence[str], had: Sequence[str], *options: str) -> bytes | None:
    """None if there is nothing in it."""
    revisions = _lines([*wanted, *(f"^{name}" for name in had)])
    pack = await git.run(
        "pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset", *options, stdin=revisions
    )
    return pack if int.from_bytes(pack[8:12]) else None


def check_size(pack: bytes) -> None:
    if len(pack) > MAX_PACK_BYTES:
        raise MewError(
            f"The files that the remote lacks take {len(pack) // 1_000_000} MB, and the limit is "
            f"{MAX_PACK_BYTES // 1_000_000} MB at a time. Push them, or have git ignore them."
        )


async def store_pack(store: PostgresStore, run_id: str, pack: bytes) -> None:
    await store.put_blob(run_id, _PREFIX + hashlib.sha256(pack).hexdigest(), pack)


async def add_pack(git: Git, pack: bytes) -> None:
    await git.run("index-pack", "--stdin", stdin=pack)


async def load_packs(store: PostgresStore, run_id: str, git: Git) -> None:
    for name in await store.blob_names(run_id):
        if name.startswith(_PREFIX):
            await add_pack(git, await store.read_blob(run_id, name))


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
