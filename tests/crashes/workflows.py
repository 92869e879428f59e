"""The parts that the crash tests build their workflows from.

Commands and Bash calls append a marker to $LOG, outside the repository. What they do inside it is safe to
repeat. The agent's edit is not: made twice, it leaves two plus signs.
"""

MARK = """echo '{"what": "command", "key": "'"$HERE"'/command"}' >> "$LOG" """
BASH = """echo '{"what": "bash", "key": "HERE/turn/2/tool/1"}' >> "$LOG" """
SCRIPT = {
    "max_output_tokens": 2000,
    "replies": [
        {
            "when": "Work",
            "turns": [
                {
                    "calls": [
                        {"ReadFile": {"file_path": "README"}},
                        {"WriteFile": {"file_path": "HERE.txt", "content": "count\n"}},
                    ]
                },
                {
                    "calls": [
                        {
                            "EditFile": {
                                "file_path": "HERE.txt",
                                "old_string": "count",
                                "new_string": "count+",
                            }
                        },
                        {"Bash": {"command": BASH}},
                    ]
                },
                "worked",
            ],
        },
        {"when": "Think", "turns": ["thought"]},
        {"when": "Ramble", "turns": ["word " * 700]},
        {"when": "Hang", "turns": [{"text": "too late", "delay": 100}]},
    ],
}


def command(name, script="true", **options):
    write = 'mkdir -p "$(dirname "$HERE")"; echo "$HERE" | tee "$HERE.txt"'
    return {"id": name, "run": f"{MARK}; {write}; {script}", **options}


def flaky(name):
    return command(name, 'test "$ATTEMPT" = 2', retry={"max": 1, "delay": 0})


def worker(name):
    return {"id": name, "execute": "Work", "permissions": {"mode": "bypass"}}


def thinker(name, prompt="Think", **options):
    return {"id": name, "agent": prompt, **options}


def question(name):
    return {"id": name, "ask": "Go on?", "choices": ["yes", "no"]}


def loop(name, *phases, **options):
    return {"id": name, "loop": {"phases": phases, "stall": 0, **options}}


def for_each(name, items, *phases, **options):
    return {"id": name, "for_each": {"items": items, "phases": phases, "concurrency": 2, **options}}


def parallel(name, *phases, **options):
    return {"id": name, "parallel": {"phases": phases, **options}}


def call(name):
    """Of the workflow that is saved under the same name."""
    return {"id": name, "call": f"./{name}.yaml"}


def workflow(*phases, last=(), **keys):
    ending = {"finally": last} if last else {}
    return {"phases": phases, **ending, "outputs": {"changed": "{{ run.changed }}"}, **keys}
