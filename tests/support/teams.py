"""Scripts for teams."""

from support.subagents import call, heard

STALL = {"delay": "1h"}
WAITS = ["Done"] * 6
"""Replies of a coordinator that only waits, however often it is woken."""


def create(*teammates, name="crew"):
    """A teammate is a name, or its arguments."""
    given = [{"name": each} if isinstance(each, str) else each for each in teammates]
    return call("TeamCreate", name=name, teammates=[{"prompt": "Do your part", **each} for each in given])


def send(to, message, **more):
    return call("SendMessage", to=to, message=message, **more)


def task(subject, *blocked_by):
    return call("TaskCreate", subject=subject, blocked_by=list(blocked_by))


def claim(number):
    return call("TaskUpdate", id=number, status="in_progress")


def complete(number):
    return call("TaskUpdate", id=number, status="completed")


def until(file):
    """Holds a teammate until another has made the file. Needs `bypass`."""
    return call("Bash", command=f"until [ -e {file} ]; do sleep 0.02; done")


def script(coordinator, **stretches):
    """`ann_2` gives the turns of ann's second stretch, and `ann` those of any. Otherwise, one just ends."""
    named = sorted(stretches.items(), key=lambda pair: "_" not in pair[0])
    replies = [{"phase": f"~agent/{name.replace('_', '/')}", "turns": turns} for name, turns in named]
    replies.append({"phase": "~agent", "turns": ["Nothing to do"] * 4})
    phases = coordinator if isinstance(coordinator, dict) else {"*": coordinator}
    return {"replies": [*replies, *({"phase": id, "turns": turns} for id, turns in phases.items())]}


def team(engine, coordinator, **stretches):
    return engine.script(script(coordinator, **stretches))


async def told(engine, name=None, phase="a"):
    """All that a teammate, or else the coordinator, was told."""
    return "\n".join(await heard(engine, f"{phase}/~agent/{name}" if name else phase))
