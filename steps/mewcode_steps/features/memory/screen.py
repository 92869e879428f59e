"""What may not be stored: credentials, and characters that a person would not see in the file."""

import re
import unicodedata
from dataclasses import replace

from mewcode.base.errors import UsageError
from mewcode.base.secrets import MARKER_PREFIX, Secrets
from mewcode_steps.features.memory.entry import Entry

MAX_CHARACTERS = 2000
MAX_KEYWORDS = 16
MAX_KEYWORD_CHARACTERS = 60
_JOINERS = "\u200c\u200d"
_TOKEN = re.compile(
    r"""
    -----BEGIN[A-Z ]*PRIVATE\ KEY
    | (?<![A-Za-z0-9])(?:
        (?:sk|rk|glpat|xox[a-z]|pypi)[-_](?=[\w-]*[0-9A-Z])[\w-]{20,}
        | (?:gh[pousr]|github_pat|hf|npm)_(?=\w*[0-9A-Z])\w{30,}
        | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{35} | eyJ[\w-]{10,}\.[\w-]{10,}\.
        | [Bb]earer\ (?=[\w.~+/-]*\d)[\w.~+/-]{16,}
    )
    | ://[^\s/:@]*:(?![$<{*])[^\s/@]+@
    """,
    re.VERBOSE | re.ASCII,
)
_ASSIGNED = re.compile(
    r"(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private)[ _-]?key|密码|口令|密钥|令牌)"
    r"""["']?\s*(?:(?:is\b|[:=是为])\s*)+["'`]?([!#-&(-+\--_a-~]{6,})""",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"[$<{~/.]|https?://|[A-Z0-9]+(?:_[A-Z0-9]+)+$")


def visible(text: str) -> str:
    return "".join(
        character
        for character in re.sub("\r\n?|[\u2028\u2029]", "\n", text)
        if character in f"\n\t{_JOINERS}"
        or (unicodedata.category(character) not in ("Cc", "Cf", "Cs") and character not in "\ufffe\uffff")
    ).strip()


def holds_secret(text: str, secrets: Secrets) -> bool:
    if MARKER_PREFIX in secrets.redact_text(text):
        return True
    text = unicodedata.normalize("NFKC", text)
    values = (match[1].rstrip(".!?;)") for match in _ASSIGNED.finditer(text))
    return bool(_TOKEN.search(text)) or any(
        not _NAMES_A_PLACE.match(value) and re.search(r"[\d!@#%^&*]|[a-z][A-Z].*[a-z][A-Z]", value)
        for value in values
    )


def screened(entry: Entry, secrets: Secrets) -> Entry:
    """The entry as it may be stored. Raises `UsageError`, which never quotes it."""
    if len(entry.text) > MAX_CHARACTERS:
        raise UsageError(
            f"A memory holds at most {MAX_CHARACTERS:,} characters. Split it, or put it in MEWCODE.md."
        )
    if not (text := visible(entry.text)):
        raise UsageError("The memory is empty. Say what to remember.")
    keywords = tuple(dict.fromkeys(filter(None, (" ".join(visible(k).split()) for k in entry.keywords))))
    if len(keywords) > MAX_KEYWORDS or any(len(each) > MAX_KEYWORD_CHARACTERS for each in keywords):
        raise UsageError(f"Give at most {MAX_KEYWORDS} keywords of {MAX_KEYWORD_CHARACTERS} characters each.")
    if any(holds_secret(each, secrets) for each in (text, *keywords)):
        raise UsageError(
            "That seems to hold a credential, so it was not stored. Say where it is kept instead."
        )
    return replace(entry, text=text, keywords=keywords)
