"""The real `mewcode serve`, on a free port of loopback."""

import json
import os
import signal
import subprocess

import httpx2

from support.cli import wait_until


class Server:
    def __init__(self, project, home=None, **environment):
        self.project = project
        self.home = str(home or os.environ["MEWCODE_HOME"])
        own = {"PATH": os.environ["PATH"], "MEWCODE_HOME": self.home, "GIT_CONFIG_GLOBAL": os.devnull}
        self.log = project.path.parent / "serve.log"
        with self.log.open("a") as log:
            self.process = project.start(
                "serve", "--port", 0, "--json", env=own | environment, stderr=log, start_new_session=True
            )
        self.announced = json.loads(self.process.stdout.readline() or "null")
        assert self.announced, self.log.read_text()
        self.url, self.link = self.announced["url"], self.announced["link"]
        self.token = self.announced["token"] or environment["MEWCODE_SERVE_TOKEN"]
        self.client = httpx2.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=120,
            trust_env=False,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self.client.close()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def stop(self, number=signal.SIGINT):
        """Signals its whole process group, as a terminal does."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)
        try:
            self.process.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise
        return self.process.returncode

    def get(self, route, /, expect=200, **parameters):
        return _checked(self.client.get(route, params=parameters), expect)

    def post(self, route, body=None, expect=200, key=None):
        headers = {"Idempotency-Key": key} if key else {}
        return _checked(self.client.post(route, json=body, headers=headers), expect)

    def run_when(self, run_id, status):
        return wait_until(lambda: (run := self.get(f"/runs/{run_id}"))["status"] == status and run)

    def events(self, run_id, last=None, **parameters):
        headers = {} if last is None else {"Last-Event-ID": str(last)}
        with self.client.stream(
            "GET", f"/runs/{run_id}/events", headers=headers, params=parameters
        ) as stream:
            assert stream.status_code == 200
            fields = {}
            for line in stream.iter_lines():
                name, _, value = line.partition(": ")
                fields[name] = value
                if not line and "data" in fields:
                    yield fields.get("id") and int(fields["id"]), fields["event"], json.loads(fields["data"])
                    fields = {}


def _checked(response, expect):
    assert response.status_code == expect, response.text
    assert response.headers["content-type"] == "application/json"
    return response.json()
