"""`permissions explain`."""

from typing import Annotated

import typer

from mewcode.base import paths
from mewcode.base.errors import UsageError, suggest
from mewcode_cli.common.calls import read_call
from mewcode_cli.common.display.text import say, say_json
from mewcode_cli.common.options import JsonOption, PermissionModeOption, here, open_config, run_options

commands = typer.Typer(help="Look into permissions.", no_args_is_help=True, rich_markup_mode=None)
KINDS = ("agent", "execute", "plan", "review")


@commands.command()
def explain(
    call: Annotated[
        str, typer.Argument(metavar="CALL", help="Such as 'Bash(git push)' or 'EditFile(src/a.py)'.")
    ],
    kind: Annotated[
        str, typer.Option(metavar="KIND", help=f"The phase's kind: {', '.join(KINDS)}.")
    ] = "agent",
    permission_mode: PermissionModeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what would be decided for a tool call in this project, and why. Runs nothing."""
    import asyncio

    from mewcode.process.git import find_root
    from mewcode.sandbox.bubblewrap import Bubblewrap
    from mewcode.sandbox.choice import choose
    from mewcode.spec.phase import kind_named
    from mewcode_steps.agent.options import AgentOptions
    from mewcode_steps.permissions.policy import Policy, decide, exact_rules
    from mewcode_steps.permissions.rules import configured_rules

    if kind not in KINDS:
        raise UsageError(f"--kind cannot be '{kind}'. {suggest(kind, KINDS)}")
    config, options = open_config(), kind_named(kind).model_construct()
    assert isinstance(options, AgentOptions)
    policy = Policy(
        mode=options.permission_mode(None, run_options(None, permission_mode), config.settings),
        allow=tuple(configured_rules(config, "allow")),
        deny=tuple(configured_rules(config, "deny")),
        root=asyncio.run(find_root(here())) or here(),
        directory=here(),
        scratch=paths.scratch_folder(paths.home(), "RUN"),
        home=paths.home(),
        sandboxed=isinstance(choose(None, config.settings.sandbox, here()), Bubblewrap),
        ask=tuple(configured_rules(config, "ask")),
        writes_elsewhere=bool(config.settings.sandbox_paths.write),
        settings_files=config.guarded_files,
    )
    name, read_only, access = read_call(call, config.settings, here())
    decision = decide(policy, name, read_only, access)
    rules = exact_rules(policy, name, access) if decision.verdict == "ask" else []
    if as_json:
        say_json(
            {
                "decision": decision.verdict,
                "layer": decision.layer,
                "reason": decision.reason,
                "mode": policy.mode,
                "rules": rules,
                "sandbox": policy.sandboxed,
            }
        )
        return
    say(f"{decision.verdict}: {decision.reason}\nlayer: {decision.layer}\nmode: {policy.mode}")
    if access.command is not None:
        say(f"sandbox: {'on' if policy.sandboxed else 'off'}")
    if name == "Agent" and decision.verdict == "allow":
        say("The sub-agent's own calls are judged one by one.")
    if rules:
        say(f"It would pass with: {', '.join(rules)}")
