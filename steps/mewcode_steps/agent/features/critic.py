from mewcode_steps.agent.agent import Feature


class Critic(Feature):
    pass
