"""Where a model is served and with which key, resolved from settings and the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

from mewcode.base.errors import UsageError
from mewcode.config.settings import ProviderSettings
from mewcode.config.variables import VARIABLE, expand
from mewcode_steps.models.providers.known_models import usual_model

OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Vendor:
    url: str
    key_variable: str
    url_variable: str
    default_model: str

    def serves(self, url: SplitResult) -> bool:
        host = urlsplit(self.url).netloc
        return url.scheme == "https" and f".{url.hostname}".endswith(f".{host}")


VENDORS = {
    "anthropic": Vendor(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        usual_model("anthropic", "default"),
    ),
    "openai": Vendor(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", usual_model("responses", "default")
    ),
}


@dataclass(frozen=True)
class Endpoint:
    provider: str
    api: Literal["anthropic", "responses", "chat"]
    model: str
    url: SplitResult = field(repr=False)
    key: str | None = field(repr=False)
    key_source: str
    """What the user edits to change the key."""
    is_vendor: bool
    is_ollama: bool
    thinking: bool | None
    idle_timeout: float
    takes_images: bool
    key_command: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    @property
    def identity(self) -> str:
        return f"{self.api}/{self.model}"

    @property
    def label(self) -> str:
        """For messages. The rest of the URL may hold credentials."""
        return f"Provider '{self.provider}' ({self.model} at {self.url.netloc.rpartition('@')[2]})"


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def resolve(provider: ProviderSettings) -> Endpoint:
    vendor = VENDORS[provider.protocol]
    owner = f"provider '{provider.name}'"
    if provider.api and provider.protocol != "openai":
        raise UsageError(f"The {owner} sets `api`, which only `protocol: openai` has. Remove it.")
    if not (model := expand(provider.model, owner).strip()):
        raise UsageError(f"The {owner} names no model. Set its `model`, such as {vendor.default_model}.")

    if provider.base_url:
        url = parse_url(expand(provider.base_url, owner), f"The base_url of {owner}")
    else:
        url = parse_url(variable(vendor.url_variable) or vendor.url, vendor.url_variable)
    if provider.protocol == "anthropic":
        url = url._replace(path=url.path.removesuffix("/v1"))
    is_vendor = vendor.serves(url)

    key, key_source = "", f"the api_key of {owner}"
    headers = {name: expand(value, owner).strip() for name, value in provider.headers.items()}
    if bad := next(
        (name for name in headers if not re.fullmatch(r"[!-9;-~]+:[ -~]*", f"{name}:{headers[name]}")), None
    ):
        raise UsageError(
            f"The header {bad!r} of {owner} has a line break or a non-ASCII character. Retype it."
        )
    if provider.api_key and provider.api_key_command:
        raise UsageError(f"The {owner} has both `api_key` and `api_key_command`. Remove one.")
    if provider.api_key_command:
        key_source = f"the api_key_command of {owner}"
    elif provider.api_key:
        key = expand(provider.api_key, owner).strip()
        if whole := VARIABLE.fullmatch(provider.api_key):
            key_source = whole[1]
    elif is_vendor or not provider.base_url:
        # The vendor's key goes only where the vendor or the user's own environment points.
        key, key_source = variable(vendor.key_variable), vendor.key_variable
    if is_vendor and not (key or provider.api_key_command):
        raise UsageError(
            f"{vendor.key_variable} is not set, and {model} needs it. Run: export {vendor.key_variable}=..."
        )
    if not re.fullmatch(r"[ -~]*", key):
        raise UsageError(f"There is a line break or a non-ASCII character in {key_source}. Copy it again.")

    openai_api = provider.api or ("responses" if is_vendor else "chat")
    return Endpoint(
        provider=provider.name,
        api="anthropic" if provider.protocol == "anthropic" else openai_api,
        model=model,
        url=url,
        key=key or None,
        key_source=key_source,
        is_vendor=is_vendor,
        is_ollama=url.port == OLLAMA_PORT or provider.name.lower() == "ollama",
        thinking=provider.thinking,
        idle_timeout=provider.idle_timeout,
        takes_images=provider.images,
        key_command=provider.api_key_command or "",
        headers=headers,
        extra_body=provider.extra_body,
    )


def parse_url(text: str, source: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc:
            return url._replace(path=url.path.rstrip("/"))
    except ValueError:
        pass
    raise UsageError(f"{source} is not a valid URL. Write it like http://localhost:8000/v1.")


def ollama_url() -> str:
    """Reads OLLAMA_HOST as Ollama does: scheme, host and port are each optional."""
    text = variable("OLLAMA_HOST")
    if "://" in text:
        url = parse_url(text, "OLLAMA_HOST")
    else:
        host = "localhost" if text[:1] in ("", ":") else ""
        url = parse_url(f"http://{host}{text}", "OLLAMA_HOST")
        if url.port is None:
            url = url._replace(netloc=f"{url.netloc}:{OLLAMA_PORT}")
    # The variable also tells the server where to listen, and "everywhere" is not an address.
    netloc = re.sub(r"^(0\.0\.0\.0|\[::\])", "localhost", url.netloc)
    return url._replace(netloc=netloc, path=url.path.removesuffix("/v1") + "/v1").geturl()
