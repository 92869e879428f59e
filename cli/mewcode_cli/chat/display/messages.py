"""What is drawn once and whole: the person's lines, MewCode's own, and the bodies of dialogs."""

from pathlib import Path

from rich.text import Text

from mewcode_cli.chat.display.code import highlighted
from mewcode_cli.chat.display.diffs import diff_lines, diff_rows
from mewcode_cli.chat.display.lines import counted, cut, folded, wrapped
from mewcode_cli.chat.display.markdown import markdown
from mewcode_cli.chat.display.page import Page
from mewcode_cli.chat.display.tables import table
from mewcode_cli.chat.frontend import Choice, Dialog, Listed, Opened, UserSaid

MAX_USER_LINES = 30
_TONES = {"info": ("", "dim"), "warning": ("! ", "yellow"), "error": ("✗ ", "red")}


def banner(page: Page, opened: Opened) -> list[Text]:
    place, home = Path(opened.directory), Path.home()
    folder = Path("~") / place.relative_to(home) if place.is_relative_to(home) else opened.directory
    name = Text.assemble(("MewCode", "bold cyan"), "  ", page.clean(str(folder)))
    hint = Text(f"Session {opened.session}. /help lists the commands and keys.", "dim")
    return wrapped(name, page.width) + wrapped(hint, page.width)


def user_lines(page: Page, said: UserSaid) -> list[Text]:
    lines = page.clean(said.text).strip("\n").split("\n")
    mark = Text("↳ " if said.steering else "> ", "bold cyan")
    drawn = wrapped(Text("\n".join(lines[:MAX_USER_LINES]), "bold"), page.width, mark)
    if left_out := len(lines[MAX_USER_LINES:]):
        drawn.append(cut(Text(f"  … {counted(left_out, 'more line')}", "dim"), page.width))
    for name in said.attachments:
        drawn += wrapped(Text(f"With {page.clean(name)}", "dim"), page.width, "  ")
    return drawn


def answer_lines(page: Page, dialog: Dialog, choice: Choice | None) -> list[Text]:
    answer = "Not answered"
    if choice:
        label = next((each.label for each in dialog.options if each.value == choice.value), choice.value)
        answer = ": ".join(filter(None, (choice.value and label, choice.note)))
    title = cut(Text(page.one_line(dialog.title), "dim"), 2 * page.width)
    return wrapped(Text.assemble(title, " ", (page.clean(answer), "bold")), page.width, Text("? ", "cyan"))


def text_lines(page: Page, text: str, tone: str) -> list[Text]:
    """`tone` is that of a `Said`, or the format of a dialog's body."""
    if not text.strip():
        return []
    if tone == "markdown":
        return markdown(text, page.width, page.clean)
    if tone in ("diff", "bash"):
        # A person who approves it must see all that is in it, colour codes too.
        code = page.clean(text.replace("\x1b", "\\x1b"))
        if tone == "diff":
            return diff_lines(list(diff_rows(code)), page.width)
        return [piece for line in highlighted(code.strip("\n"), tone) for piece in folded(line, page.width)]
    mark, style = _TONES.get(tone, ("", ""))
    drawn: list[Text] = []
    for line in page.clean(text).strip("\n").split("\n"):
        # Yellow is hard to read on a light background, so only the mark has it.
        body = Text(line.lstrip(" "), "" if tone == "warning" else style)
        indent = " " * min(len(line) - len(body), page.width // 2)
        lead = Text((" " * len(mark) if drawn else mark) + indent, style)
        drawn += wrapped(body, page.width, lead)
    return drawn


def listed_lines(page: Page, listed: Listed) -> list[Text]:
    headings, *rows = [[Text(page.clean(cell)) for cell in row] for row in [listed.headings, *listed.rows]]
    return table(headings, rows, page.width)
