"""What a confined command must not see, even inside a folder that it may read."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

_IN_HOME = """
    .ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .pgpass .my.cnf
    .password-store .vault-token .terraform.d .mewcode .config .mozilla .bash_history .zsh_history
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
    .local/share/keyrings .local/share/uv/credentials .cache/huggingface/token
"""
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|KEYS?|SECRETS?|PASS|PWD_FILE|PASSPHRASE|CREDENTIALS?|AUTH|PAT|DSN|COOKIE|WEBHOOK|SOCK)(_|$)"
    r"|PASSWORD|PASSWD|APIKEY|.TOKEN$|._PWD$"
    r"|^(DOCKER_HOST|DBUS_.*|(WAYLAND_)?DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|GPG_AGENT_INFO|KUBECONFIG|TMUX)$"
    r"|^GIT_CONFIG_(COUNT|PARAMETERS|VALUE_.*)$",
    re.IGNORECASE,
)
PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s:@]*:[^/\s]+@")


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if not _SECRET_NAME.search(name) and not PASSWORD_IN_URL.search(value)
    }


def credential_paths(home: Path) -> list[Path]:
    return [home / name for name in _IN_HOME.split()]


@cache
def private_system_files() -> list[Path]:
    """What this user can read in /etc and others cannot, such as root's password hashes and host keys."""
    return list(_private_under("/etc"))


def _private_under(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield Path(entry)
            elif entry.is_dir():
                yield from _private_under(entry.path)
