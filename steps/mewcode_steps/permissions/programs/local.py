"""Programs that write no file, and so can harm nothing in a sandbox without network."""

from mewcode_steps.permissions.programs.options import Options
from mewcode_steps.permissions.shell.script import ShellCommand

_ABOUT_PROCESSES = frozenset({"ps", "pgrep", "lsof", "netstat", "free", "uptime", "df"})
_CURL = Options(
    "-fsSiILvkgN46 -HXdmAuo= --silent --show-error --fail --fail-with-body --include --head --location "
    "--verbose --insecure --compressed --retry-connrefused --retry-all-errors --header= --request= --data= "
    "--data-raw= --json= --max-time= --connect-timeout= --retry= --retry-delay= --output= -w= --write-out="
)


def only_looks(command: ShellCommand) -> bool:
    if command.assignments or not command.is_standard:
        return False
    if command.name != "curl":
        return command.name in _ABOUT_PROCESSES
    if not (parsed := _CURL.parse(command.arguments)):
        return False
    # A format can name a file to write, and other schemes read or write files.
    formats = parsed.values("-w", "--write-out")
    return (
        set(parsed.values("-o", "--output")) <= {"-", "/dev/null"}
        and not any("%output" in each or each.startswith("@") for each in formats)
        and all(
            word.text.startswith(("http://", "https://", "localhost", "127.")) for word in parsed.operands
        )
    )
