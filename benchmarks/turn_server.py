"""A Messages server that answers at once, and times its client between each reply and the next request."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

TURNS = 200
# The first turn is not timed: it holds both clients' lazy imports.
FILES = TURNS + 1
FILE_BYTES = 2048
MODEL = "claude-sonnet-4-5"
PROMPT = "Read every file."
ANSWER = "I have read them all."


def file_name(number):
    return f"file{number}.txt"


def file_lines(number):
    return [f"file {number} line {line} ".ljust(63, "x") for line in range(FILE_BYTES // 64)]


def reply(number):
    if number < FILES:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": "ReadFile", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": file_name(number)})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    usage = {"input_tokens": 2000 + 600 * number, "output_tokens": 1}
    ending = {"stop_reason": "tool_use" if number < FILES else "end_turn", "stop_sequence": None}
    events = [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n" % len(body)
    return head + body


class TurnServer(ThreadingHTTPServer):
    """Serves one conversation."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = [reply(number) for number in range(FILES + 1)]
        self.exchanges = []
        """When each request had arrived, and when its reply left."""
        self.last_request = b""

    def turn_seconds(self):
        """Exits unless the client really did all of the work."""
        if len(self.exchanges) != FILES + 1:
            raise SystemExit(f"Expected {FILES + 1} requests, but {len(self.exchanges)} arrived.")
        request = json.loads(self.last_request)
        if not request.get("stream"):
            raise SystemExit("The client did not stream.")
        contents = [each["content"] for each in request["messages"] if isinstance(each["content"], list)]
        results = [str(block) for blocks in contents for block in blocks if block["type"] == "tool_result"]
        whole = sum(all(line in result for line in file_lines(n)) for n, result in enumerate(results))
        if whole != FILES:
            raise SystemExit(f"The last request holds {whole} of the {FILES} files.")
        return [arrived - left for (_, left), (arrived, _) in pairwise(self.exchanges[1:])]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        arrived, server = time.perf_counter(), self.server
        server.last_request = body
        answer = server.replies[min(len(server.exchanges), FILES)]
        server.exchanges.append((arrived, time.perf_counter()))
        self.wfile.write(answer)
