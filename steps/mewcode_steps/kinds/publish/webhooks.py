"""Posts to a webhook: at least once, since there is nothing to look up after a crash."""

import asyncio
import html
import json
import logging
from typing import Any
from urllib.parse import urlsplit

from mewcode.base.errors import UsageError
from mewcode.config.variables import expand
from mewcode_steps.kinds.publish.publication import Publication, Published, refusal
from mewcode_steps.kinds.publish.retry import (
    REQUEST_SECONDS,
    PublishSetback,
    patiently,
    reaching,
    retry_after,
)
from mewcode_steps.kinds.publish.targets import SecretAddress, Webhook
from mewcode_steps.kinds.publish.text import printable, shortened

# Slack cuts a message at 40,000 characters.
MAX_TEXT = 39_000
MAX_BYTES = 1_000_000
_WAITS = (1, 2, 4, 8)


def address_of(url: str | SecretAddress) -> str:
    """Errors never quote it, since the address of a webhook is its password."""
    address = (expand(url.reference, "the webhook") if isinstance(url, SecretAddress) else url).strip()
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable():
            return address
    except ValueError:
        pass
    raise UsageError(
        "The webhook's url is not an http or https address. Correct it, or the variable that it names."
    )


def _payload(body: Any) -> bytes:
    if not isinstance(body, dict | list):
        # Escaped, `<!channel>` and `<@user>` are only text to Slack.
        body = {"text": shortened(html.escape(printable(str(body)), quote=False), MAX_TEXT)}
    if len(payload := json.dumps(body).encode()) > MAX_BYTES:
        raise refusal("The webhook's body is over the limit of 1 MB. Send a summary, or publish a file.")
    return payload


async def publish_webhook(publication: Publication, target: Webhook) -> Published:
    import httpx2

    from mewcode.base.http import http_client

    if target.body is None or not str(target.body).strip():
        return Published("skipped", reason="Its body is empty.")
    address, payload = address_of(target.url), _payload(publication.context.run.secrets.redact(target.body))
    headers = {"Content-Type": "application/json", "Idempotency-Key": publication.id, "User-Agent": "MewCode"}

    async def attempt() -> Published:
        await publication.intend("send", "created")
        with reaching("The webhook"):
            async with (
                asyncio.timeout(REQUEST_SECONDS),
                http_client(timeout=None, follow_redirects=False) as client,
                client.stream("POST", address, headers=headers, content=payload) as response,
            ):
                status = response.status_code
        if status in (408, 429) or status >= 500:
            raise PublishSetback(f"The webhook answered {status}.", retry_after(response.headers))
        if not response.is_success:
            remedy = "Redirects are not followed." if response.is_redirect else "Check its url and body."
            raise refusal(f"The webhook answered {status}. {remedy}")
        return Published("created")

    def is_not_a_url(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith("HTTP Request")

    (library_log := logging.getLogger("httpx2")).addFilter(is_not_a_url)
    try:
        return await patiently(publication, attempt, _WAITS)
    except httpx2.InvalidURL:
        raise refusal("The webhook's url is not valid. Correct it, or the variable that it names.") from None
    finally:
        library_log.removeFilter(is_not_a_url)
