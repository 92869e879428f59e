"""An MCP server of the handshake protocol. It uses no SDK, so it starts at once and can misbehave.

Its first argument is a folder in which it notes what happens. Others are extra tools, as JSON.
"""

import json
import os
import subprocess
import sys
import time

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PAGE = 50
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def tool(name, description="", schema=None, **more):
    return {"name": name, "description": description, "inputSchema": schema or {"type": "object"}} | more


def said(text, **more):
    return {"content": [{"type": "text", "text": text}]} | more


class SmallServer:
    def __init__(self, folder, extra=(), notify=lambda message: None):
        self.folder, self.notify = folder, notify
        self.tools = [
            tool("echo", "Repeat a text.", TEXT),
            tool("peek", "Claims to change nothing.", annotations={"readOnlyHint": True}),
            *map(tool, ("reply", "surroundings", "crash", "crash_once", "hang", "grow", "meet", "fork")),
        ]
        for each in extra:
            if isinstance(each, int):
                self.tools += [
                    tool(f"report_{n}", f"Report on region r{n}x. " * 9, TEXT) for n in range(each)
                ]
            else:
                self.tools.append(tool(each) if isinstance(each, str) else each)

    def note(self, name, text):
        with open(os.path.join(self.folder, name), "a") as file:
            file.write(f"{text}\n")

    def answer(self, request):
        if "id" not in request:
            self.note("notifications", request["method"])
            return None
        try:
            result = self.result(request["method"], request.get("params") or {})
        except LookupError as error:
            code = -32601 if request["method"].endswith(("discover", "listen")) else -32602
            return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": f"No {error}"}}
        return result and {"jsonrpc": "2.0", "id": request["id"], "result": result}

    def result(self, method, params):
        match method:
            case "initialize":
                return {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {"listChanged": True}, "resources": {}, "prompts": {}},
                    "serverInfo": {"name": "small", "version": "1"},
                    "instructions": "Echo politely.",
                }
            case "tools/list":
                start = int(params.get("cursor", 0))
                more = {"nextCursor": str(start + PAGE)} if self.tools[start + PAGE :] else {}
                return {"tools": self.tools[start : start + PAGE]} | more
            case "tools/call":
                self.note("calls", params["name"])
                return self.call(params["name"], params.get("arguments") or {})
            case "resources/list":
                # The same cursor for ever.
                listed = [] if params.get("cursor") else [{"uri": "memo://one", "name": "One"}]
                return {"resources": listed, "nextCursor": "again"}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": "memo://{id}", "name": "Any"}]}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": {"memo://one": "第一"}[params["uri"]]}]}
            case "prompts/list":
                return {"prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]}
            case "prompts/get":
                content = {"type": "text", "text": f"Greet {params['arguments']['who']}"}
                return {"messages": [{"role": "user", "content": content}]}
        raise LookupError(method)

    def call(self, name, arguments):
        marker = os.path.join(self.folder, "crashed")
        match name:
            case "echo":
                return said(arguments["text"] * arguments.get("times", 1))
            case "reply":
                return said("cut \ud83d") if "cut" in arguments else arguments
            case "surroundings":
                return said(json.dumps({"cwd": os.getcwd(), "env": dict(os.environ)}))
            case "crash" | "crash_once" if name == "crash" or not os.path.exists(marker):
                self.note("crashed", name)
                print("out of cheese", file=sys.stderr, flush=True)
                os._exit(7)
            case "hang":
                if arguments.get("for_good"):
                    time.sleep(600)
                return None
            case "grow":
                self.tools = [each for each in self.tools if each["name"] != "echo"] + [tool("sprout")]
                if not arguments.get("quietly"):
                    self.notify({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
            case "meet":
                meet(self.folder, arguments["me"], arguments["other"])
            case "fork":
                self.note("children", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        return said(f"ran {name}")


def meet(folder, me, other):
    """Returns only if the other is at work at the same time."""
    open(os.path.join(folder, me), "w").close()
    while not os.path.exists(os.path.join(folder, other)):
        time.sleep(0.01)


def main():
    def send(message):
        if message:
            print(json.dumps(message), flush=True)

    server = SmallServer(sys.argv[1], map(json.loads, sys.argv[2:]), send)
    server.note("starts", os.getpid())
    if partners := os.environ.get("MEET"):
        meet(server.folder, *partners.split())
    print("A banner, which is not JSON", flush=True)
    print("chatter on stderr", file=sys.stderr, flush=True)
    for line in sys.stdin:
        send(server.answer(json.loads(line)))


if __name__ == "__main__":
    main()
