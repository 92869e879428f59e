"""Which of several configured providers a new chat talks to."""

from mewcode.config.settings import Settings
from mewcode.journal.store import Store
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.frontend import Dialog, Option

_SCOPE = "@chat"
_MOST_REMEMBERED = 20


async def remember_provider(store: Store, name: str) -> None:
    """Earlier choices stay behind it, for projects that have other providers."""
    names = dict.fromkeys([name, *await _remembered(store)])
    await store.write_state(_SCOPE, {"providers": list(names)[:_MOST_REMEMBERED]})


async def choose_provider(chat: Chat, settings: Settings) -> str | None:
    """Asks only the first time. None if the person dismissed the question."""
    configured = {each.name: each for each in settings.providers}
    if known := next((name for name in await _remembered(chat.store) if name in configured), None):
        return known
    options = [Option(name, name, each.model) for name, each in configured.items()]
    choice = await chat.decide(Dialog("pick", "Which provider? /model changes it later.", options))
    if choice:
        await remember_provider(chat.store, choice.value)
    return choice.value if choice else None


async def _remembered(store: Store) -> list[str]:
    return list((await store.read_state(_SCOPE)).get("providers", ()))
