from mewcode_cli.chat.request import ChatRequest


def serve_rpc(request: ChatRequest) -> int:
    raise NotImplementedError
