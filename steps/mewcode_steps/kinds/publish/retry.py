"""Tries a publication again after a setback, with waits that outlive the process."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from mewcode.base.units import format_duration
from mewcode.engine.records import TIMER
from mewcode.engine.waits import sleep
from mewcode_steps.kinds.publish.publication import Publication, refusal

T = TypeVar("T")
REQUEST_SECONDS = 60
_LONGEST_WAIT = 24 * 3600


class PublishSetback(Exception):
    """Trying later may help. The request may have taken effect all the same."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


async def patiently(
    publication: Publication, attempt: Callable[[], Awaitable[T]], waits: Sequence[float]
) -> T:
    """`attempt` starts over each time, so it looks at what exists before it sends anything again."""
    context = publication.context
    count = len(context.journal.under(context.path("wait"), TIMER))
    while True:
        if count:
            await sleep(context, context.path("wait", count), 0)
        try:
            return await attempt()
        except PublishSetback as setback:
            turn, count = count % (len(waits) + 1), count + 1
            if turn == len(waits):
                # An empty wait closes the series, so that resuming the failed run starts a new one.
                await sleep(context, context.path("wait", count), 0)
                raise refusal(f"{setback} Gave up after {turn + 1} tries; resume the run later.") from None
            wait = min(max(waits[turn], setback.wait or 0), _LONGEST_WAIT)
            publication.tell(f"{setback} Trying again in {format_duration(wait)}.")
            await sleep(context, context.path("wait", count), wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    return float(value) if value.isdecimal() else None


@contextmanager
def reaching(whom: str) -> Iterator[None]:
    """The library's own messages may quote the address or a header, so only their kind is passed on."""
    import httpx2

    try:
        yield
    except (httpx2.RequestError, TimeoutError) as error:
        raise PublishSetback(f"{whom} did not answer ({type(error).__name__}).") from None
