"""Kills a team before and after commits all through its journal, and resumes it.

A whole run costs far more than a resume, so each trial is killed many times: at an offset of its own,
and then every `STRIDE` commits. Together the offsets fill the gaps.
"""

from collections import Counter

import pytest

from crashes import trial as trials
from crashes.driver import Driver
from support.subagents import call, write
from support.teams import WAITS, claim, complete, create, script, send, task

STRIDE = 8
MOST_KILLS = 60
# Who is woken when depends on timing, so all the work lies in the first stretches.
SCRIPT = script(
    [task("Write"), create("ann", "bob"), send("*", "MAIL-all"), *WAITS, *WAITS],
    ann_1=[
        claim(1),
        write("a.txt", "A"),
        send("bob", "MAIL-bob"),
        call("TeamBoard", title="Log", text="NOTE", append=True),
        complete(1),
        write("c.txt", "C"),
        *["Ended"] * 4,
    ],
    bob_1=[write("b.txt", "B"), send("ann", "MAIL-ann"), send("coordinator", "MAIL-lead"), *["Ended"] * 4],
)
SETTINGS = "enable_coordinator_mode: true\n"
WORKFLOW = {"main": {"phases": [{"id": "a", "agent": "Go", "permissions": {"mode": "acceptEdits"}}]}}
EXPECTED_MAIL = {
    ("ann", "MAIL-all"): 1,
    ("bob", "MAIL-all"): 1,
    ("bob", "MAIL-bob"): 1,
    ("ann", "MAIL-ann"): 1,
    ("", "MAIL-lead"): 1,
}


@pytest.fixture(scope="module")
def driver():
    driver = Driver()
    yield driver
    driver.close()


def check(trial):
    assert trial.outcome["status"] == "succeeded", trial.outcome
    journal, mail, reports = trial.sessions[-1].journal, Counter(), 0
    for record in journal.under("a", "result"):
        if record.key.split("/")[-3::2] in (["turn", "before"], ["turn", "end"]):
            reader = record.key.partition("~agent/")[2].partition("/")[0]
            for text in (block["text"] for block in record.data["value"]["blocks"]):
                mail.update((reader, word) for word in text.split() if word.startswith("MAIL"))
                reports += text.startswith("Report from")
    assert mail == EXPECTED_MAIL
    assert reports == len(journal.under("a", "job"))
    assert [each.data["note"] for each in journal.under("a", "team") if "note" in each.data] == ["NOTE"]
    assert trial.files == {"README": b"Read me.\n", "a.txt": b"A", "b.txt": b"B", "c.txt": b"C"}
    assert trial.git_state[1:] == []
    finished = set()
    for session in trial.sessions:
        assert not finished & session.did("model", "tool").keys()
        finished |= session.committed("result").keys()


def killed_often(driver, folder, turns, when, offset):
    kills = [(when, 1 + offset), *[(when, STRIDE)] * MOST_KILLS]
    trial = trials.run_trial(driver, folder, WORKFLOW | {"script": turns}, kills, SETTINGS)
    # With kills to spare, they reached the end of the run.
    assert 0 < sum(each.killed for each in trial.sessions) < len(kills)
    return trial


@pytest.mark.exhaustive
@pytest.mark.parametrize("offset", range(STRIDE))
@pytest.mark.parametrize("when", ["before", "after"])
def test_no_message_is_lost_or_doubled_wherever_the_kill_falls(driver, tmp_path, when, offset):
    check(killed_often(driver, tmp_path, SCRIPT, when, offset))


@pytest.mark.exhaustive
@pytest.mark.parametrize("offset", range(STRIDE))
def test_a_dead_teammates_task_is_passed_on_once_wherever_the_kill_falls(driver, tmp_path, offset):
    readers = create(*({"name": name, "read_only": True} for name in ("ann", "bob")))
    turns = {"ann_1": [claim(1)], "bob_1": ["Idle"], "bob": [claim(1), complete(1), "Did it", "Did it"]}
    trial = killed_often(driver, tmp_path, script([task("Parse"), readers, *WAITS], **turns), "after", offset)

    journal = trial.sessions[-1].journal
    assert trial.outcome["error"]["kind"] == "blocked"
    changes = [each.data["task"] for each in journal.under("a", "task")]
    assert (changes[-1]["status"], changes[-1]["owner"]) == ("completed", "bob")
    letters = [each.data["letter"] for each in journal.under("a", "team") if "letter" in each.data]
    released = [number for each in letters for number in each.get("released", ())]
    assert len(released) == sum(each["owner"] == "ann" for each in changes)
    assert sum(each["sender"] == "ann" for each in letters) == 1
