"""Programs depend on all of this. Add to it; never change or remove a line."""

import dataclasses
import inspect
import pkgutil

import pytest

import mewcode
import mewcode.extension as kinds
import mewcode_cli.extension as chat
import mewcode_steps.extension as agents
from mewcode.journal.journal import Journal

NAMES = {
    mewcode: "Event Failure InvalidFile JournalError MewError Notice PhaseEnded PhaseStarted Result RunStarted Usage UsageError Wait answer resume run",
    kinds: "ANYTHING SCALAR Context Duration Observer Phase PhaseFailure SettingsPart Shape Templated Text",
    agents: "ENVIRONMENT Access Agent Block Call Feature Message Model ModelError ModelInfo Price Rates Reply Request Section TextBlock Tool ToolArguments ToolCall ToolContext ToolError ToolOutput Turn Usage",
    chat: "Chat Command",
}
SIGNATURES = {
    mewcode.run: "async (workflow, inputs=None, *, directory='.', model=None, budget=None, permission_mode=None, run_id=None, on_event=None)",
    mewcode.resume: "async (run_id, *, budget=None, edited=False, start_at=None, on_event=None)",
    mewcode.answer: "async (run_id, text, *, note='', phase=None, on_event=None)",
    kinds.Phase.perform: "async (self, context)",
    kinds.Phase.result_fields: "(self)",
    kinds.PhaseFailure: "(kind, message, *, fields=None, keep_progress=False)",
    kinds.Context.path: "(self, *steps)",
    Journal.effect: "async (self, key, perform)",
    Journal.intend: "async (self, key, data)",
    Journal.get: "(self, kind, key)",
    agents.Tool.access: "(self, arguments, directory)",
    agents.Tool.describe: "(self, arguments)",
    agents.Tool.run: "async (self, arguments, context)",
    agents.Tool.recover: "async (self, arguments, context, intent)",
    agents.Section: "(order, text)",
    agents.Agent.remember: "(self, name, value)",
    agents.Agent.recall: "(self, name, default=None)",
    agents.Feature.setup: "async (self)",
    agents.Feature.system_prompt: "async (self)",
    agents.Feature.on_input: "async (self, blocks)",
    agents.Feature.before_request: "async (self)",
    agents.Feature.carry_over: "async (self, tokens)",
    agents.Feature.before_tool: "async (self, call)",
    agents.Feature.after_tool: "async (self, call, output)",
    agents.Feature.at_turn_end: "async (self, turn)",
    chat.Chat.say: "(self, text, tone='plain')",
}
FIELDS = {
    mewcode.Result: "run_id status outputs error usage waiting exit_code",
    mewcode.Usage: "input_tokens output_tokens cache_read_tokens cache_write_tokens usd",
    mewcode.Failure: "kind message phase",
    mewcode.Wait: "phase due text choices",
    mewcode.RunStarted: "run_id workflow resumed",
    mewcode.PhaseStarted: "phase kind",
    mewcode.PhaseEnded: "phase kind status reused usage",
    mewcode.Notice: "phase level message",
    kinds.Context: "workspace attempt",
    agents.Access: "reads writes command",
    agents.ToolOutput: "text is_error",
    agents.ToolContext: "directory scratch intend note_edit may_read progress",
    agents.Agent: "directory turn",
    agents.Call: "tool arguments access",
    agents.Turn: "reply",
    agents.TextBlock: "text",
    chat.Command: "name description run usage aliases only_reads",
}


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert module.__all__ == NAMES[module].split()
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_no_submodule_can_shadow_a_name():
    assert not {module.name for module in pkgutil.iter_modules(mewcode.__path__)} & set(mewcode.__all__)


@pytest.mark.parametrize("function", SIGNATURES)
def test_signatures(function):
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert "async " * inspect.iscoroutinefunction(function) + str(bare) == SIGNATURES[function]


@pytest.mark.parametrize("record", FIELDS)
def test_fields(record):
    assert set(FIELDS[record].split()) <= {field.name for field in dataclasses.fields(record)}


def test_errors_nest():
    assert issubclass(mewcode.InvalidFile, mewcode.UsageError)
    assert issubclass(mewcode.UsageError, mewcode.MewError)
    assert issubclass(mewcode.JournalError, mewcode.MewError)
