"""What the kinds that run an agent have in common."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mewcode.base.errors import suggest
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.expressions.shapes import SCALAR, Shape, scalars, shape_of_schema
from mewcode.expressions.templates import Template
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase, walk
from mewcode.workspace.acts import Act
from mewcode_steps.agent.options import AgentOptions, inherit_permissions
from mewcode_steps.agent.sandbox_options import check_network, known_choice, require_sandbox, sandbox_fact


class AgentKind(Phase, AgentOptions):
    calls_model = True
    inherits = frozenset(AgentOptions.model_fields)
    limits = frozenset({"max_turns"})

    def act(self) -> Act:
        """Nothing: each tool call is an act of its own."""
        return Act.on(())

    def may_write(self) -> bool:
        return self.writes and self.permissions.mode != "plan"

    def facts(self, preflight: Preflight) -> list[str]:
        settings, shown = preflight.config.settings, preflight.shown
        model = preflight.options.get("model") or shown(self.model) or preflight.options.get("default_model")
        model = ", ".join(map(str, model)) if isinstance(model, list) else model
        mode = self.permission_mode(shown(self.permissions.mode), preflight.options, settings)
        facts = [f"model: {model or next((each.name for each in settings.providers), 'the default')}"]
        facts += [f"permission mode: {mode}", f"max_turns: {shown(self.max_turns)}"]
        facts.append(sandbox_fact(preflight, self.sandbox, self.network))
        for kind in ("allow", "deny"):
            own = shown(getattr(self.permissions, kind)) or []
            if rules := [*getattr(settings.permissions, kind), *([own] if isinstance(own, str) else own)]:
                facts.append(f"{kind}: {', '.join(rules)}")
        return facts + ([] if self.tools is None else [f"tools: {shown(self.tools)}"])

    @classmethod
    def with_defaults(cls, raw: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        merged = super().with_defaults(raw, defaults)
        if "permissions" in raw:
            merged["permissions"] = inherit_permissions(raw["permissions"], defaults.get("permissions"))
        return merged

    def result_fields(self) -> Mapping[str, Shape]:
        output = {"output": shape_of_schema(self.output)} if self.output else {}
        return scalars("text", "output") | {"changed": [SCALAR]} | output

    def shares_conversation_with(self, other: Phase) -> bool:
        """Whether it may: a name with a template in it can turn out to be any other."""
        if not (isinstance(other, AgentKind) and self.conversation and other.conversation):
            return False
        names = (self.conversation, other.conversation)
        return names[0] == names[1] or any(isinstance(name, Template) for name in names)

    def check(self, checker: Checker) -> None:
        check_network(checker, is_off=self.sandbox == "off", network=self.network)
        known = [each.id for each in checker.reading.parsed.values() if each.kind == "check"]
        for name in (
            name for name in self.checks if name not in known and name not in checker.reading.flawed
        ):
            checker.error(("checks",), f"'{name}' is not the id of a `check` phase", suggest(name, known))
        if not self.conversation:
            return
        same = [
            phase
            for phase in checker.reading.parsed.values()
            if isinstance(phase, AgentKind) and phase.conversation == self.conversation
        ]
        if same[0].system != self.system:
            message = f"'{self.id}' continues the conversation of '{same[0].id}' but has another 'system'"
            checker.error(
                ("system",), message, "A conversation keeps its system prompt. Use the prompt instead."
            )
        fixed = not isinstance(self.conversation, Template)
        if fixed and any(phase is other for phase in walk(checker.concurrent) for other in same):
            hint = 'Run them in order, or give each its own name, as in "review-{{ index }}".'
            checker.error(
                ("conversation",), "phases that run at the same time cannot share a conversation", hint
            )

    def preflight(self, preflight: Preflight) -> None:
        from mewcode_steps.agent.installed import installed_features
        from mewcode_steps.agent.model_choice import check_models
        from mewcode_steps.agent.toolbox import refuse_disabled

        with suppress(NotKnownYet):
            named = preflight.render(self.tools) or ()
            refuse_disabled([named] if isinstance(named, str) else named, preflight.config.settings)
        for feature in installed_features():
            with suppress(NotKnownYet):
                feature.preflight(self, preflight)
        with suppress(NotKnownYet):
            require_sandbox(preflight, known_choice(preflight, self.sandbox))
        check_models(self, preflight)
