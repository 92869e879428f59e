from mewcode_steps.agent.agent import Feature


class Worktrees(Feature):
    pass
