from mewcode_cli.chat.features.base import ChatFeature


class ToolDetails(ChatFeature):
    pass
