"""The switch for the tools with which agents change settings."""

from mewcode.config.settings import SettingsPart


class HarnessKeys(SettingsPart):
    allow_self_modification: bool = False
