"""Says when a command's failure looks like the sandbox's doing."""

import re

from mewcode.config.sandbox import Network

_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|name resolution|resolve host|resolve proxy|name or service not known"
    r"|dns error|network (connectivity|access) (is )?disabled|network was disabled"
    r"|only-if-cached|offline mode|connection refused|(couldn't|could not|failed to) connect"
    r"|(?-i:\b(EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b)"
)


def likely_cause(output: str, *, network: Network) -> str | None:
    tail = output[-20_000:]
    if re.search(r"(?i)read-only file system|(?-i:\bEROFS\b)", tail):
        return (
            "The sandbox lets commands write only in the temporary and home folders and the workspace, "
            "without .git and .mewcode. `sandbox_paths` can add folders."
        )
    if isinstance(network, list) and (
        _NO_NETWORK.search(tail) or re.search(r"(?i)proxy|tunnel|\b403\b", tail)
    ):
        return f"The sandbox reaches only the hosts in `network`, by $https_proxy: {', '.join(network)}."
    if not network and _NO_NETWORK.search(tail):
        return "The sandbox has no network, nor this machine's servers, unless the phase has `network: true`."
    return None
