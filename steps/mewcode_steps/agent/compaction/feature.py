from mewcode_steps.agent.agent import Feature


class Compaction(Feature):
    pass
