"""What is checked and shown of `sandbox` and `network`, on the kinds that take them."""

from mewcode.config.sandbox import Mode, Network, read_choice
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.sandbox.choice import choose, configured_mode, describe
from mewcode.spec.checker import Checker


def check_network(checker: Checker, *, is_off: bool, network: Network | None) -> None:
    if is_off and network is not None and network is not True:
        hint = "Set `sandbox: true`, or remove `network`."
        checker.error(("network",), "only the sandbox can keep a command from the network", hint)


def known_choice(preflight: Preflight, written: Mode | bool | None) -> Mode | bool | None:
    """Raises `NotKnownYet`, also for a value that the phase will refuse when it starts."""
    value = preflight.render(written)
    try:
        return None if value is None else read_choice(value)
    except ValueError:
        raise NotKnownYet from None


def require_sandbox(preflight: Preflight, own: Mode | bool | None) -> None:
    if "required" in (own, configured := configured_mode(preflight.config.settings, preflight.options)):
        choose(own, configured, preflight.directory)


def sandbox_fact(preflight: Preflight, written: Mode | bool | None, network: Network | None) -> str:
    try:
        state = describe(
            known_choice(preflight, written),
            configured_mode(preflight.config.settings, preflight.options),
            preflight.directory,
        )
    except NotKnownYet:
        state = str(written)
    shown = str(preflight.shown(network) or False).lower().replace("'", "")
    return f"sandbox: {state}" + (f", network: {shown}" if state == "on" else "")
