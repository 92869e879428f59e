"""What must hold of a killed and resumed run: the table in docs/resume.md, as assertions."""

from collections import Counter
from itertools import pairwise

from mewcode.base.usage import Usage

DEEDS = ("model", "command", "bash", "tool")
# Phases with these ids never finish: they are there to time out.
ENDLESS = ("hangs", "sleeps")


def check(trial, undisturbed, cap=None):
    """Returns the rows of the table that the trial met."""
    rows = set()
    for session in trial.sessions:
        _check_session(session)
    for number, (killed, _) in enumerate(pairwise(trial.sessions)):
        later = trial.sessions[number + 1 :]
        _check_nothing_finished_is_repeated(killed, later, undisturbed)
        rows |= set(_check_in_flight(killed, later, undisturbed, cap)) or {"nothing"}
    _check_tool_results(trial)
    _check_spending(trial, cap)
    assert trial.outcome["status"] == undisturbed.outcome["status"], trial.outcome
    assert trial.git_state == undisturbed.git_state
    # A lost reservation buys less work, and a command that may not be rerun has failed.
    if not (cap and "model" in rows) and "run: fail" not in rows:
        assert trial.outcome["outputs"] == _less_late_files(undisturbed.outcome["outputs"], trial)
        assert trial.files == undisturbed.files
        assert _finished(trial) == _finished(undisturbed)
        assert _endings(trial) == _endings(undisturbed)
    if rows == {"nothing"} and not any(map(_is_endless, undisturbed.sessions[0].committed("start"))):
        assert trial.outcome["tokens"] == undisturbed.outcome["tokens"]
    return rows


def _less_late_files(outputs, trial):
    """What a command wrote after the kill cannot be told from a person's. It may go uncounted, if named."""
    notices = (each["message"] for session in trial.sessions for each in session.seen("notice"))
    late = " ".join(each for each in notices if "These changed later" in each)
    if not (late and "changed" in outputs):
        return outputs
    counted = trial.outcome["outputs"]["changed"]
    return outputs | {"changed": [name for name in outputs["changed"] if name in counted or name not in late]}


def _is_endless(key):
    return any(step in ENDLESS for step in key.split("/"))


def _is_deed(key):
    return key.endswith(("/model", "/command")) or key.split("/")[-2:-1] == ["tool"]


def _finished(trial):
    return Counter(record.key for record in trial.records if record.kind == "result" and _is_deed(record.key))


def _endings(trial):
    """Every phase's result, without what it cost and what its neighbours changed meanwhile."""
    results = {record.key: record.data["result"] for record in trial.sessions[-1].journal.under("", "phase")}
    fields = ("status", "text", "output", "exit_code", "iterations", "reason")
    return {
        key: [*map(result.get, fields), result["error"] and result["error"]["kind"]]
        for key, result in results.items()
    }


def _check_session(session):
    assert session.did("model") <= session.committed("reserve"), "a call went out before its reservation"
    assert session.did("command", "bash") <= session.committed("intent"), "a command ran before its intent"
    finished = Counter({key: n for key, n in session.committed("result").items() if _is_deed(key)})
    done = session.did("model", "command", "tool")
    assert finished <= done, "a result is recorded for something that was never done"
    unrecorded = [key for key in (done - finished).elements() if not _is_endless(key)]
    assert len(unrecorded) == (len(set(unrecorded)) if session.killed else 0), unrecorded


def _check_nothing_finished_is_repeated(killed, later, undisturbed):
    """Only a retry does the same key again, and then as often as in the undisturbed run."""
    ended = tuple(f"{record.key}/" for record in killed.journal.under("", "phase"))
    for key in {key for session in later for key in session.did(*DEEDS)}:
        assert not key.startswith(ended), f"{key} ran although its phase had ended"
        if killed.journal.get("result", key):
            assert _finished(undisturbed)[key] > 1, f"{key} was finished and ran again"


def _check_in_flight(killed, later, undisturbed, cap):
    journal = killed.journal
    tools = {entry["key"]: entry["tool"] for entry in undisturbed.sessions[0].seen("tool")}

    def afterwards(kind):
        return [entry for session in later for entry in session.seen(kind)]

    def again(kind, key):
        return any(entry["key"] == key for entry in afterwards(kind))

    for key in killed.committed("reserve") - killed.committed("settle"):
        assert cap or _is_endless(key) or again("model", key), f"{key} was not sent again"
        yield "model"
    for key in killed.did("tool") - killed.committed("result"):
        if tools[key] == "ReadFile":
            assert again("tool", key), f"{key} was not run again"
            yield "read"
    for key in {
        record.key for record in journal.under("", "intent") if not journal.get("result", record.key)
    }:
        phase = key.rpartition("/")[0]
        if _is_endless(key):
            yield "timeout"
        elif tools.get(key) == "Bash":
            assert not again("bash", key), f"{key} was repeated"
            yield "bash, ran" if killed.did("bash")[key] else "bash, not started"
        elif key in tools:
            yield tools[key]
        elif not key.endswith("/command"):
            yield "rollback" if "/@verdict" in key else "merge" if "/@merge" in key else "workspace"
        elif phase.endswith("fails"):
            assert not again("command", key), f"{key} was repeated"
            assert later[-1].journal.get("phase", phase).data["result"]["error"]["kind"] == "interrupted"
            yield "run: fail"
        else:
            assert again("command", key), f"{key} was not run again"
            assert any(each["key"] == phase and "again" in each["message"] for each in afterwards("notice"))
            assert again("asked", phase) == phase.endswith("asks")
            yield "run: ask" if phase.endswith("asks") else "run: rerun"


def _check_tool_results(trial):
    """The model hears of an interrupted Bash call, and of no other trouble."""
    cut = {
        record.key.partition("/turn/")[0]
        for session in trial.sessions
        for record in session.journal.under("", "intent")
        if record.key.endswith("/turn/2/tool/1") and not session.journal.get("result", record.key)
    }
    for request in (entry for session in trial.sessions for entry in session.seen("model")):
        results = list(request["results"])
        if request["key"].removesuffix("/turn/3/model") in cut:
            text, _ = results.pop()
            assert "interrupted" in text and "unknown" in text
        assert not any(is_error or "interrupted" in text for text, is_error in results), request


def _check_spending(trial, cap):
    """A finished call counts at the model's figure, a lost one in full, and a cut one by its input at least."""
    settled = {record.data["reserve"] for record in trial.records if record.kind == "settle"}
    reserved = [
        (record, Usage(**record.data["usage"])) for record in trial.records if record.kind == "reserve"
    ]
    lost = sum(usage.tokens for record, usage in reserved if record.seq not in settled)
    cut = [usage for record, usage in reserved if record.seq in settled and _is_endless(record.key)]
    bills = [(session, bill) for session in trial.sessions for bill in session.seen("billed")]
    paid = sum(bill["tokens"] for session, bill in bills if session.committed("result")[bill["key"]])
    rest = trial.outcome["tokens"] - paid - lost
    assert sum(each.input_tokens for each in cut) <= rest <= sum(each.tokens for each in cut)
    assert sum(bill["tokens"] for _, bill in bills) <= trial.outcome["tokens"] <= (cap or float("inf"))
