from mewcode_cli.chat.features.base import ChatFeature


class Absence(ChatFeature):
    pass
