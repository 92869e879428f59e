from mewcode_cli.chat.features.base import ChatFeature


class Steering(ChatFeature):
    pass
