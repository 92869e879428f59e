"""An editor's end of `mewcode chat --rpc`."""

import json
import subprocess
import threading


class Editor:
    def __init__(self, project, *flags, **options):
        self.process = project.start("chat", "--rpc", *flags, stdin=subprocess.PIPE, **options)
        self.events = []
        self._watchdog = threading.Timer(120, self.process.kill)
        self._watchdog.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._watchdog.cancel()
        self.process.kill()
        self.process.__exit__(*error)

    def write(self, data):
        self.process.stdin.buffer.write(data)
        self.process.stdin.buffer.flush()

    def send(self, type, **fields):
        self.write(json.dumps({"type": type, **fields}).encode() + b"\n")

    def until(self, type, **fields):
        for line in self.process.stdout:
            self.events.append(json.loads(line))
            if self.events[-1].items() >= {"type": type, **fields}.items():
                return self.events[-1]
        raise AssertionError(f"No {type} {fields} in {self.events[-8:]}\n{self.process.stderr.read()}")

    def all(self, type):
        return [event for event in self.events if event["type"] == type]

    def close(self):
        """Returns the exit code and stderr."""
        self.process.stdin.close()
        self.until("result")
        assert self.process.stdout.read() == ""
        return self.process.wait(), self.process.stderr.read()
