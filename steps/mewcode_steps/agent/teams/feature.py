from mewcode_steps.agent.agent import Feature


class Teams(Feature):
    pass
