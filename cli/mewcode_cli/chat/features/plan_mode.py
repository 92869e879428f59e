from mewcode_cli.chat.features.base import ChatFeature


class PlanMode(ChatFeature):
    pass
