"""Says when a command's failure looks like the sandbox's doing."""

import re

_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|name resolution|resolve host|name or service not known"
    r"|dns error|connection refused|(couldn't|could not|failed to) connect"
    r"|(?-i:\b(EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b)"
)


def likely_cause(output: str, *, network: bool, read_only: bool) -> str | None:
    tail = output[-20_000:]
    if re.search(r"(?i)read-only file system|(?-i:\bEROFS\b)", tail):
        writable = (
            "$TMPDIR" if read_only else "$TMPDIR and the workspace, without .git, .mewcode and linked folders"
        )
        return f"The sandbox lets commands write only in {writable}. `sandbox_paths` can add folders."
    if not network and _NO_NETWORK.search(tail):
        return "The sandbox has no network, nor this machine's servers, unless the phase has `network: true`."
    return None
