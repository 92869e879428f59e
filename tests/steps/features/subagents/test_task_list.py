from support.subagents import ONE_PHASE, call, delegate, family, results, together


def update(id, **changes):
    return call("TaskUpdate", id=id, **changes)


async def test_dependencies_order_the_work(engine):
    turns = [
        together(call("TaskCreate", subject="Parse"), call("TaskCreate", subject="Emit", blocked_by=[1])),
        update(2, status="in_progress"),
        update(1, blocked_by=["2"]),
        call("TaskCreate", subject="Ship", blocked_by=["9"]),
        call("TaskGet", id="#1"),
        update(1, status="completed"),
        update(2, status="in_progress"),
        update(1, status="deleted"),
        call("TaskCreate", subject="Ship"),
        call("TaskList"),
        "Done",
    ]
    await engine.run("phases: [{id: a, plan: Go}]", model=engine.script(turns))
    _, created, blocked, circular, unknown, shown, *_, listed = await results(engine)
    assert created == "Created task 2 [pending] Emit (blocked by 1)"
    assert "is blocked by 1" in blocked and "wait for itself" in circular and "no task '9'" in unknown
    assert shown == "1 [pending] Parse\nBlocks: 2"
    assert listed == "2 [in_progress] Emit (owner: main)\n3 [pending] Ship"


async def test_of_two_children_one_gets_a_task(engine):
    parent = [call("TaskCreate", subject="One"), together(delegate(), delegate()), "Done"]
    await engine.run(ONE_PHASE, model=family(engine, parent, Help=[update(1, status="in_progress"), "Tried"]))
    claims = sorted([(await results(engine, f"a/turn/2/~agent/{n}"))[0][:24] for n in (0, 1)])
    assert claims == ["Error: Task 1 belongs to", "Updated task 1 [in_progr"]


async def test_the_list_belongs_to_its_conversation_and_survives_a_resume(engine):
    workflow = """
    phases:
      - {id: a, agent: Go, conversation: main}
      - {id: wait, ask: Go on?}
      - {id: b, agent: Go, conversation: main}
      - {id: c, agent: Go}
    """
    phases = {"a": [call("TaskCreate", subject="One"), "Done"], "*": [call("TaskList"), "Done"]}
    await engine.run(workflow, model=family(engine, phases))
    await engine.answer("yes")
    assert await results(engine, "b") + await results(engine, "c") == [
        "1 [pending] One",
        "There are no tasks.",
    ]
