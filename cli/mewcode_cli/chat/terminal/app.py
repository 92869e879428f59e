from mewcode_cli.chat.request import ChatRequest


def chat_in_terminal(request: ChatRequest) -> int:
    raise NotImplementedError
