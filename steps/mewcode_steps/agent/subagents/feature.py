from mewcode_steps.agent.agent import Feature


class SubAgents(Feature):
    pass
