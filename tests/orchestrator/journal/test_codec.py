import enum
import json
import random

import pytest

from mewcode.files.model import Unquoted
from mewcode.journal import codec

LARGE = "é\udc80" * codec.BLOB_THRESHOLD
Level = enum.IntEnum("Level", "LOW")
SCALARS = (None, True, 0, -7, 2**70, -0.0, 1e-9, "", "\ud83d\ude00", Unquoted("1.10"), Level.LOW, LARGE)
KEYS = ("a", "b", "1", 1, None, Unquoted("true"))


def sample(chance, depth):
    kind = chance.choice((dict, list, tuple, None)) if depth else None
    if kind is None:
        return chance.choice(SCALARS)
    items = [sample(chance, depth - 1) for _ in range(chance.randrange(4))]
    return {chance.choice(KEYS): item for item in items} if kind is dict else kind(items)


def test_a_record_is_the_same_live_as_read_back():
    chance = random.Random(0)
    for _ in range(300):
        data = {"value": sample(chance, 3)}
        live = codec.normalized(data)
        assert repr(live) == repr(json.loads(json.dumps(data, ensure_ascii=False)))
        body, blobs = codec.encode(live)
        texts = {digest: codec.unpack_blob(codec.pack_blob(content)) for digest, content in blobs.items()}
        assert len(body) < len(LARGE)
        assert repr(codec.decode(body, texts.__getitem__)) == repr(live)


def test_only_text_is_shared_with_the_caller():
    data = {"items": [LARGE], "more": {}}
    live = codec.normalized(data)
    assert live["items"][0] is LARGE
    assert live["items"] is not data["items"] and live["more"] is not data["more"]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), {1}, b"bytes"])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises((TypeError, ValueError)):
        codec.normalized({"value": [value]})
