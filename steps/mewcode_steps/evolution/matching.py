from mewcode_steps.agent.agent import Feature


class SkillMatching(Feature):
    pass
