"""Turns a file's bytes into text, and that text back into the very same bytes."""

import codecs
import json
import re
from contextlib import suppress
from dataclasses import dataclass

SAMPLE_BYTES = 64 * 1024
_DECLARATION = re.compile(rb"(?:coding[:=]|charset=)[ \t]*[\"']?([-\w.]{2,30})")
# With rarer ones among them, a few Western letters are taken for something else.
_LEGACY = ("cp1252", "cp1251", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949")
_DENSE = re.compile(rb"(?:[\x80-\xff].?){3}")
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    mark: bytes = b""

    @property
    def _errors(self) -> str:
        # Either way, what is invalid becomes a lone surrogate and is written back as it was.
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.name, self._errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, self._errors)

    def preserves(self, data: bytes) -> bool:
        try:
            return self.encode(self.decode(data)) == data
        except UnicodeError:
            return False


def unicode_encoding(data: bytes) -> Encoding:
    """UTF-8, 16 or 32, by the mark or the first characters, as the standard library reads JSON."""
    name = json.detect_encoding(data[:4]).removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        name += "-le" if data[0] == 0xFF else "-be"
    mark = "\ufeff".encode(name)
    return Encoding(name, mark if data.startswith(mark) else b"")


def marked_encoding(data: bytes) -> Encoding | None:
    return encoding if (encoding := unicode_encoding(data)).mark else None


def detect_encoding(data: bytes) -> Encoding | None:
    """None for a binary file."""
    if encoding := marked_encoding(data):
        return encoding
    sample = data[:SAMPLE_BYTES]
    if b"\0" in sample:
        return _unmarked_utf16(sample)
    try:
        data.decode()
    except UnicodeDecodeError:
        return _legacy_encoding(data)
    return Encoding()


def read_text(data: bytes) -> str:
    """For showing: it cannot be turned back into the bytes."""
    encoding = detect_encoding(data) or Encoding()
    return data[len(encoding.mark) :].decode(encoding.name, "replace")


def legible(text: str) -> str:
    return _UNDECODED.sub("\ufffd", text)


def _unmarked_utf16(sample: bytes) -> Encoding | None:
    for name, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
        mostly_latin = len(high_bytes) >= 4 and high_bytes.count(0) >= 0.7 * len(high_bytes)
        if mostly_latin and "".join(sample.decode(name, "replace").split()).isprintable():
            return Encoding(name)
    return None


def _legacy_encoding(data: bytes) -> Encoding:
    if declared := _DECLARATION.search(data[:300]):
        with suppress(LookupError, UnicodeError):
            encoding = Encoding(codecs.lookup(declared[1].decode()).name)
            if declared[0].decode(encoding.name) == declared[0].decode() and encoding.preserves(data):
                return encoding
    valid = len(data.decode(errors="ignore")) - len(data.decode("ascii", "ignore"))
    invalid = len(data) - len(data.decode(errors="ignore").encode())
    if valid >= invalid:
        return Encoding()  # with some damage
    # Lines of plain code would outweigh the few that tell, and a lone accent tells nothing.
    telling = b"\n".join(filter(_DENSE.search, data.splitlines()))[:SAMPLE_BYTES]
    if not telling:
        return Encoding("cp1252")
    import chardet

    name = chardet.detect(telling, include_encodings=_LEGACY, prefer_superset=True)["encoding"]
    guess = Encoding(codecs.lookup(name or "cp1252").name)
    # The commonest legacy encoding keeps any bytes intact.
    return guess if guess.preserves(data) else Encoding("cp1252")
