from mewcode_cli.chat.features.base import ChatFeature


class Tracking(ChatFeature):
    pass
