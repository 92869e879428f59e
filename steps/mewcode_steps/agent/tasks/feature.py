from mewcode_steps.agent.agent import Feature


class Tasks(Feature):
    pass
