"""Sorts what a server says went wrong into the kinds that decide whether to try again."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.providers.endpoint import Endpoint

Kind = Literal["transient", "overflow", "quota", "auth", "rejected"]

_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_(reached|exceeded)|usage_limit_exceeded"
    r"|billing_error|billing_hard_limit|credit balance is too low|specified (workspace )?api usage limits"
)
_OVERFLOW = re.compile(
    r"prompt is too long|context_length_exceeded|exceed_context_size|request_too_large"
    r"|exceeds? (the )?(available |model's )?context (window|size|limit|length)"
    r"|context size has been exceeded|maximum (context|prompt|model) length"
    r"|exceeds the maximum number of tokens|prompt exceeds max length|exceeded model token limit"
    r"|range of input length should be|greater than the context length|input is too long"
    r"|model_context_window_exceeded"
)
# DashScope's limit on tokens a minute has the code of OpenAI's lack of credit.
_THROTTLE = re.compile(r"allocated quota exceeded|aliyun\.com|alibabacloud\.com")
_NO_CREDIT_AT_GLM = "1113"
_AUTH = re.compile(r"authentication_error|permission_error|invalid_api_key|api key not valid|valid api key")
_BAD_REQUEST = re.compile(r"\binvalid_|not_found|_policy|\bimage_|unsupported_|badrequest")
_NO_IMAGES = re.compile(r"image_url|image input|support images?|multimodal", re.IGNORECASE)
_REMEDIES = {
    "transient": "This usually passes; try again later.",
    "overflow": "Shorten the input, or use a model with a larger window and set its context_window.",
    "quota": "Add credit or raise the account's spending limit, then resume.",
    "rejected": "Check the provider's model and options.",
}
_SPECIFIC_REMEDIES = {
    "enable-auto-tool-choice": "Start vLLM with --enable-auto-tool-choice and --tool-call-parser.",
    "--jinja": "Start llama-server with --jinja and a chat template that has tools.",
    "/v1/responses": "Set `api: responses` on the provider.",
}
_MAX_QUOTED = 500
# A gateway gave up waiting, but the model behind it may have run.
_GATEWAY_TIMEOUTS = (504, 524)


def failure(endpoint: Endpoint, kind: Kind, cause: str, remedy: str = "", **details: Any) -> ModelError:
    message = f"{endpoint.label} {cause.rstrip('.')}. {remedy or _REMEDIES[kind]}"
    return ModelError(kind, message, **details)


def quoted(endpoint: Endpoint, text: object) -> str:
    """A server's words, safe to show: one short line, without the key or control characters."""
    words = str(text)
    for secret in (endpoint.key or "", *(each.rpartition(" ")[2] for each in endpoint.headers.values())):
        words = words.replace(secret, "[key]") if len(secret) >= 8 else words
    line = " ".join("".join(c if c.isprintable() else " " for c in words[: 4 * _MAX_QUOTED]).split())
    return line if len(line) <= _MAX_QUOTED else line[:_MAX_QUOTED] + "..."


def reported(endpoint: Endpoint, status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """`status` is None for an error inside a successful response."""
    error = _unwrap(body)
    details = error.get("details")
    detail_code = details.get("error_code") if isinstance(details, dict) else None
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    named = error.get("type"), error.get("code"), detail_code, metadata.get("error_type")
    codes = [str(code) for code in named if code]
    said = error.get("message") or error.get("detail") or " ".join(codes) or body or ""
    # OpenRouter's own message says only that a provider failed.
    if metadata.get("raw"):
        said = f"{said}: {metadata['raw']}"
    message = quoted(endpoint, said)
    cause = f"answered HTTP {status}" if status else "reported an error"
    inner_status = next((int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code)), None)
    kind = _classify(status or inner_status, " ".join(codes).lower(), message.lower())
    if kind == "quota" and status == 429 and "dashscope" in endpoint.url.netloc:
        kind = "transient"
    return failure(
        endpoint,
        kind,
        f"{cause}: {message}" if message else cause,
        _remedy(endpoint, kind, status, message),
        billed=status in _GATEWAY_TIMEOUTS,
        retry_after=retry_after(headers),
        status=status,
        codes=" ".join(codes),
    )


def _unwrap(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _unwrap(body[0])
    if isinstance(body, dict):
        return _unwrap(body["error"]) if body.get("error") else body
    return {"message": body}


def _classify(status: int | None, codes: str, message: str) -> Kind:
    words = f"{codes} {message}"
    if status == 429 and _THROTTLE.search(message):
        return "transient"
    if status == 402 or _QUOTA.search(words) or _NO_CREDIT_AT_GLM in codes.split():
        return "quota"
    if status == 429:
        return "transient"
    if status == 413 or _OVERFLOW.search(words):
        return "overflow"
    if status in (401, 403) or _AUTH.search(words):
        return "auth"
    if status is None:
        return "rejected" if _BAD_REQUEST.search(codes) else "transient"
    if any(sign in message for sign in _SPECIFIC_REMEDIES):
        return "rejected"
    return "transient" if status in (408, 409) or (status >= 500 and status != 501) else "rejected"


def _remedy(endpoint: Endpoint, kind: Kind, status: int | None, message: str) -> str:
    if kind == "auth":
        if endpoint.key is None:
            return f"No key was sent: set {endpoint.key_source}."
        return f"Check {endpoint.key_source}, and that it may use this model."
    if status == 404 and endpoint.is_ollama:
        return f"Run: ollama pull {endpoint.model}"
    if status in (404, 405) or (status and status < 400):
        ending = "" if endpoint.api == "anthropic" else ", which usually ends in /v1"
        return f"Check the model's id and the base_url{ending}."
    if kind == "rejected" and _NO_IMAGES.search(message):
        return "If the model takes only text, set `images: false` on its provider."
    return next((remedy for sign, remedy in _SPECIFIC_REMEDIES.items() if sign in message), "")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(headers.get(name, "")) / per_second
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    try:
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):
        return None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
