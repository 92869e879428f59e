from mewcode_steps.agent.agent import Feature


class McpTools(Feature):
    pass
