from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


async def run_shell(chat: "Chat", command: str) -> None:
    raise NotImplementedError
