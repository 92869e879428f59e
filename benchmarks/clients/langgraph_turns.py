"""The conversation through LangGraph with SQLite. Takes URL MODEL PROMPT, and `plain` or `delta`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated, TypedDict

from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from reading import read_file


class DeltaState(TypedDict):
    # LangGraph's own reducer for this channel, which has a fast path.
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


async def main(url, name, prompt, channel):
    tools = [tool("ReadFile")(read_file)]
    model = ChatAnthropic(model=name, base_url=url, api_key="unused", streaming=True).bind_tools(tools)

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph({"plain": MessagesState, "delta": DeltaState}[channel])
    graph.add_node(think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    # The harness weighs this folder.
    database = Path(os.environ["MEWCODE_HOME"], "checkpoints.db")
    async with AsyncSqliteSaver.from_conn_string(str(database)) as saver:
        config = {"configurable": {"thread_id": "reading"}, "recursion_limit": sys.maxsize}
        state = await graph.compile(checkpointer=saver).ainvoke({"messages": [("user", prompt)]}, config)
    print(state["messages"][-1].text)


asyncio.run(main(*sys.argv[1:]))
