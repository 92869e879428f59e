from mewcode_steps.agent.agent import Feature


class Discovery(Feature):
    pass
