from mewcode_steps.agent.agent import Feature


class Skills(Feature):
    pass
