"""`mewcode serve`, with the run on a worker."""

import pytest

from support.serving import Server

pytestmark = pytest.mark.cluster


def test_a_clusters_run_is_listed_answered_and_followed(site):
    site.start_worker("first")
    site.project.write(
        "flow.yaml", """phases: [{id: go, ask: "Go on?"}, {id: after, run: 'echo "$WORKER" > where'}]"""
    )
    run_id = site.submit("flow.yaml")
    with Server(site.project) as server:
        [question] = (waiting := server.run_when(run_id, "waiting"))["questions"]
        assert [(run["run_id"], run["status"]) for run in server.get("/runs")["runs"]] == [
            (run_id, "waiting")
        ]
        server.post(f"/runs/{run_id}/answer", {"question": question["id"], "text": "yes"})
        events = list(server.events(run_id, waiting["seq"]))
        assert [data["path"] for _, name, data in events if name == "phase_ended"] == ["go", "after"]
        assert events[-1][2] == {"status": "succeeded"}
        assert "+first" in server.get(f"/runs/{run_id}/diff")["patch"]
