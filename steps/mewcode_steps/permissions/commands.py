"""Judges a shell script: every command in it, and every redirection."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mewcode.config.rules import Rule, literal_command
from mewcode_steps.permissions.command_paths import PathJudge
from mewcode_steps.permissions.command_patterns import (
    allowing,
    command_rules,
    denying,
    pattern_of,
    possibly_denying,
)
from mewcode_steps.permissions.dangerous import danger_in, danger_in_text
from mewcode_steps.permissions.decision import (
    PartDecision,
    allowed_by,
    allowed_by_mode,
    cited,
    denied_by,
    needs_approval,
    refused_in_plan,
    shown,
)
from mewcode_steps.permissions.paths import READING_PASSES, PathPlace, Paths, asks_for_protected, tool_rule
from mewcode_steps.permissions.programs.catalogue import effects_of
from mewcode_steps.permissions.programs.effects import Effects
from mewcode_steps.permissions.programs.local import only_looks
from mewcode_steps.permissions.programs.wrappers import Wrapping, unwrap
from mewcode_steps.permissions.reach import in_planted_repository, repository_top
from mewcode_steps.permissions.shell.expansion import expand
from mewcode_steps.permissions.shell.parse import analyse
from mewcode_steps.permissions.shell.script import Redirect, ShellCommand, ShellScript, Word

MAX_PIECES = 2_000
MAX_WORDS = 50
LEADING = r"[A-Za-z_]\w*=.*|[!{}]|do|then|else|elif|if|while|until|coproc|eval"
MAX_WRAPPERS = 200


def rough_reading(text: str, directory: str) -> ShellScript:
    script = ShellScript()
    text = re.sub(r"""\\\n|\$(?=['"])|["'\\]""", "", text)
    text = re.sub(r"\$HOME\b|\$\{HOME\}", lambda _: os.path.expanduser("~"), text)
    for piece in list(dict.fromkeys(re.split(r"[;&|()`\n]|\$\{\w+:?[-=+]", text)))[:MAX_PIECES]:
        words: list[Word] = []
        for operator, token in re.findall(r"(>+|<?)\s*([^\s<>]+)", piece)[:MAX_WORDS]:
            if operator:
                script.redirects += [
                    Redirect(word, directory, operator != "<") for word in _words(token, directory)
                ]
            elif words or not re.fullmatch(LEADING, token):
                words += _words(token, directory)
        if words:
            script.commands.append(ShellCommand(tuple(words), directory))
    return script


def _words(token: str, directory: str) -> list[Word]:
    token = token if "{" in token else token.rstrip("}") or token
    return [Word(word.text, pattern=word.pattern) for word in expand(token, directory)]


def judge_script(paths: Paths, text: str, start: Path | None = None) -> list[PartDecision]:
    directory = os.fspath(start or paths.policy.directory)
    script = analyse(text, directory)
    judge = _Judge(paths, script, text.strip() in paths.policy.checks)
    findings = judge.everything()
    if script.doubts:
        findings.append(judge.doubt())
        if danger := danger_in_text(text):
            findings.append(danger)
        # A rough reading can mistake data for a command, so what it finds is a question, not a refusal.
        rough = _Judge(paths, rough_reading(text, directory), judge.is_check).everything()
        findings += [
            replace(finding, verdict="ask", remedy=None)
            for finding in rough
            if finding.verdict != "allow" and finding.layer in ("dangerous", "protected", "rule")
        ]
    return findings or [READING_PASSES]


class _Judge:
    def __init__(self, paths: Paths, script: ShellScript, is_check: bool) -> None:
        self.paths, self.script, self.policy = paths, script, paths.policy
        self.allow, self.deny = command_rules(self.policy.allow), command_rules(self.policy.deny)
        self.blanket = tool_rule(self.policy.allow, "Bash")
        # Plan mode counts on a sandbox in which nothing is written for real.
        self.may_run_code = self.policy.run_code and (self.policy.mode != "plan" or self.policy.sandboxed)
        self.is_check = is_check and self.may_run_code
        self.runs_anything = self.policy.runs_anything or self.is_check
        self.wrappers = 0

    def everything(self) -> list[PartDecision]:
        findings = [finding for command in self.script.commands for finding in self._command(command)]
        for redirect in self.script.redirects:
            name = os.path.basename(redirect.target.text)
            # Such a file turns a later glob into an option, or a folder into a repository.
            if redirect.writing and (name.startswith("-") or name.upper() == "HEAD"):
                self.script.doubt(f"what a file named {shown(name)} does to the other commands")
            judge = PathJudge(self.paths, redirect.directory, not self.runs_anything)
            findings += judge.redirect(redirect, blanket=self.blanket)
        return findings

    def doubt(self) -> PartDecision:
        problem = f"the command cannot be checked because of {self.script.doubts[0]}"
        if self.runs_anything and not self.deny:
            return self._passes()
        if self.policy.mode == "plan" or not self.may_run_code:
            return self._refused(problem)
        return PartDecision(
            "ask", "shell", f"T{problem[1:]}; write it as plain commands, or have it approved."
        )

    def _command(
        self,
        command: ShellCommand,
        outer: Sequence[Rule] = (),
        outermost: ShellCommand | None = None,
        *,
        guessed: bool = False,
    ) -> Iterator[PartDecision]:
        """`outer` are the allow rules that cover it through its wrappers. `outermost` is set if a wrapper
        needs a rule anyway, which can then cover this command too."""
        if not command.assignments and not command.words[0].known:
            self.script.doubt(f"the program's name, {shown(command.words[0].text)}")
        yield from self._forbidden(command)
        rules = [*outer, *allowing(self.allow, command)]
        wrapping = self._unwrap(command)
        passes_arguments_on = wrapping and not wrapping.guessed and command.name not in ("find", "")
        effects = Effects() if passes_arguments_on else effects_of(command)
        if self.policy.is_contained and only_looks(command):
            effects = replace(effects, read_only=True)
        yield from self._touched(command, effects, rules)
        if command.name and any((folder / command.name).is_file() for folder in self.policy.programs):
            if self.policy.is_outside:
                yield _agents_own(f"{shown(command.name)} is a program in the project")
            yield self._permission(command, Effects(), rules, outermost or command)
        if not guessed and not (wrapping and wrapping.transparent):
            yield self._permission(command, effects, rules, outermost or command)
        if wrapping is None:
            return
        for inner in wrapping.inner:
            yield from self._command(
                inner,
                [rule for rule in rules if wrapping.guessed or _covers(rule, inner)],
                outermost or (None if wrapping.transparent and command.name != "xargs" else command),
                guessed=guessed or wrapping.guessed,
            )

    def _unwrap(self, command: ShellCommand) -> Wrapping | None:
        if self.wrappers >= MAX_WRAPPERS:
            self.script.doubt("so many commands inside others")
            return None
        wrapping = unwrap(command, self.script)
        self.wrappers += wrapping is not None
        return wrapping

    def _forbidden(self, command: ShellCommand) -> Iterator[PartDecision]:
        line = shown(" ".join(command.written))
        if danger := danger_in(command, self.paths.root.real):
            yield danger
        if rule := denying(self.deny, command):
            yield denied_by(rule, line)
        elif rule := possibly_denying(self.deny, command):
            reason = f"{line} might turn out to match the deny rule {cited(rule)}; write its arguments out."
            yield PartDecision("ask", "rule", reason)
        if command.name == "git" and any(re.match(r"(?i)alias\.", word.text) for word in command.arguments):
            self.script.doubt("a git alias")

    def _touched(self, command: ShellCommand, effects: Effects, rules: list[Rule]) -> Iterator[PartDecision]:
        directory = _directory(command, effects)
        judge = PathJudge(self.paths, directory, not self.runs_anything, rules)
        yield from judge.effects(effects)
        if effects.changes_settings or (
            not effects.read_only and directory and self.paths.protected(PathPlace.of(directory))
        ):
            yield asks_for_protected(shown(" ".join(command.written)))

    def _permission(
        self, command: ShellCommand, effects: Effects, rules: list[Rule], asked: ShellCommand
    ) -> PartDecision:
        directory = _directory(command, effects)
        planted = command.name == "git" and (
            not directory or in_planted_repository(os.path.realpath(directory))
        )
        if self.policy.is_outside and command.name == "git":
            own = repository_top(self.paths.root.real)
            if planted or repository_top(os.path.realpath(directory or "/")) != own:
                return _agents_own("git would obey another repository's hooks and settings")
        if effects.read_only and not planted:
            return READING_PASSES
        rule = rules[0] if rules else self.blanket
        line = shown(" ".join(asked.written))
        if not self.may_run_code or (self.policy.mode == "plan" and not (rule or self.runs_anything)):
            return self._refused(f"{line} is not known to be read-only")
        if rule:
            return allowed_by(rule)
        if self.runs_anything:
            return self._passes()
        return needs_approval(f"Running {line}", f"Bash({literal_command(asked.written)})")

    def _passes(self) -> PartDecision:
        if self.policy.runs_anything:
            return allowed_by_mode(self.policy)
        return PartDecision("allow", "rule", "It is one of the phase's checks.")

    def _refused(self, problem: str) -> PartDecision:
        if self.policy.mode == "plan":
            return refused_in_plan(problem)
        return PartDecision(
            "deny", "rule", f"This phase has `run_code: false`, and {problem}; do without it."
        )


def _agents_own(what: str) -> PartDecision:
    """No rule lets this out of the sandbox."""
    return PartDecision("ask", "protected", f"Here {what}, which the agent may have written.")


def _directory(command: ShellCommand, effects: Effects) -> str | None:
    return command.directory and os.path.join(command.directory, effects.directory)


def _covers(rule: Rule, inner: ShellCommand) -> bool:
    """`Bash(timeout * make *)` covers make; `Bash(find *)` does not cover what `-exec` runs."""
    pattern = pattern_of(rule.pattern or "")
    program = inner.words[min(inner.assignments, len(inner.words) - 1)]
    return pattern.is_exact or program.text in pattern.words
