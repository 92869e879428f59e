from mewcode_steps.agent.agent import Feature


class Instructions(Feature):
    pass
