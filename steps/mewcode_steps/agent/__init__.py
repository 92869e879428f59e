"""The agent step: one ReAct loop, with its models, tools and features."""
