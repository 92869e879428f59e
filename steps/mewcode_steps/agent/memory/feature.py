from mewcode_steps.agent.agent import Feature


class Memory(Feature):
    pass
