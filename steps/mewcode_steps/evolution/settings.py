"""The settings of self-evolution. They count only with `allow_self_evolution`."""

from typing import Annotated

from pydantic import Field

from mewcode.base.units import Duration
from mewcode.config.settings import SettingsPart
from mewcode.files.model import FileModel

Count = Annotated[int, Field(ge=1)]


class EvolutionSettings(FileModel):
    enabled: bool = True
    auto_trigger: bool = True
    min_traces_to_trigger: Count = 10
    max_auto_skills: Count = 20
    token_increase_threshold: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.15
    success_enabled: bool = True
    success_iteration_threshold: Count = 8
    success_tool_call_threshold: Annotated[int, Field(ge=0)] = 10
    success_promotion_recurrence: Count = 2
    success_match_enabled: bool = True
    success_match_timeout: Annotated[Duration, Field(gt=0)] = 8.0
    success_iteration_reduction_threshold: Annotated[float, Field(ge=0, lt=1)] = 0.20


class EvolutionKeys(SettingsPart):
    allow_self_evolution: bool = False
    evolution: EvolutionSettings = Field(default_factory=EvolutionSettings)
