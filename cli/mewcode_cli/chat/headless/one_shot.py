from mewcode_cli.chat.request import ChatRequest


def answer_once(request: ChatRequest, prompt: str, output_format: str) -> int:
    """`output_format` is text, json or stream-json."""
    raise NotImplementedError
