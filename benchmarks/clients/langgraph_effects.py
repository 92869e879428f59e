"""A LangGraph node that only counts, checkpointed before each next step. Takes DATABASE COUNT."""

import json
import sys
import time
from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

database, count = sys.argv[1], int(sys.argv[2])


class State(TypedDict):
    performed: int
    total: int


def nothing(state):
    return {"performed": state["performed"] + 1, "total": state["total"] + state["performed"]}


graph = StateGraph(State).add_node(nothing).add_edge(START, "nothing")
graph.add_conditional_edges("nothing", lambda state: "nothing" if state["performed"] < count else END)
with SqliteSaver.from_conn_string(database) as saver:
    saver.setup()
    compiled = graph.compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "effects"}, "recursion_limit": count + 10}
    started = time.perf_counter()
    compiled.invoke({"performed": 0, "total": 0}, config, durability="sync")
    seconds = time.perf_counter() - started
    Path("figures.json").write_text(json.dumps({"seconds": seconds, **compiled.get_state(config).values}))
