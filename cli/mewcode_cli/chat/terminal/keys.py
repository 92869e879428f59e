"""What the keys do, beyond the usual editing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, Filter, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from mewcode_cli.chat.terminal.dialog import MAX_LISTED, MAX_NUMBERED, OpenDialog

if TYPE_CHECKING:
    from mewcode_cli.chat.terminal.screen import Screen

HABIT_SECONDS = 1.0


@dataclass
class KeyNote:
    """What one key press means for the next."""

    at: float = 0.0
    exit_key: str = ""
    """Its name, if pressing it again exits."""
    has_chosen: bool = False


def key_bindings(screen: "Screen") -> KeyBindings:
    keys = KeyBindings()
    in_dialog = Condition(lambda: bool(screen.dialog and screen.dialog.takes_keys))
    _everywhere(keys, screen)
    _at_prompt(keys, screen, ~in_dialog & ~is_searching)
    _in_menu(keys, screen, ~in_dialog & ~is_searching & Condition(lambda: bool(screen.prompt.menu)))
    _in_dialog(keys, screen, in_dialog)
    return keys


def _everywhere(keys: KeyBindings, screen: "Screen") -> None:
    @keys.add("c-c", filter=~is_searching)
    def cancel_then_exit(event: KeyPressEvent) -> None:
        if screen.previous_key.exit_key:
            screen.leave()
        elif not screen.cancel():
            screen.prompt.take()
        screen.latest_key.exit_key = "Ctrl+C"

    @keys.add("c-j", filter=~is_searching)
    @keys.add("escape", "enter", filter=~is_searching)
    def add_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-o")
    def toggle_details(event: KeyPressEvent) -> None:
        if screen.chat:
            with screen.surviving():
                screen.transcript.toggle_details()

    keys.add("c-l")(lambda event: screen.app.clear_screen())
    keys.add("c-z")(lambda event: screen.app.suspend())


def _at_prompt(keys: KeyBindings, screen: "Screen", active: Filter) -> None:
    prompt = screen.prompt
    is_empty = Condition(lambda: not prompt.buffer.text)

    def send(*, steers: bool) -> None:
        if (text := prompt.take()).strip():
            screen.send(text, steers=steers)

    @keys.add("enter", filter=active)
    def enter(event: KeyPressEvent) -> None:
        # Many type a dialog's number and then Enter, which must not send the draft.
        if screen.previous_key.has_chosen and screen.latest_key.at - screen.previous_key.at < HABIT_SECONDS:
            return
        prompt.refresh()
        if menu := prompt.menu:
            action = "insert" if menu.was_moved else menu.selected.on_enter
            if action != "ignore":
                prompt.accept(menu.selected)
            if action == "insert":
                return
        send(steers=True)

    @keys.add("c-d", filter=active & is_empty)
    def end_of_input(event: KeyPressEvent) -> None:
        is_busy = screen.inbox.waiting or screen.is_working
        if screen.previous_key.exit_key or not is_busy:
            screen.leave()
        screen.latest_key.exit_key = "Ctrl+D"

    has_no_selection = Condition(lambda: not prompt.buffer.selection_state)
    keys.add("backspace", filter=active & has_no_selection)(lambda event: prompt.erase())

    @keys.add("escape", filter=active)
    def cancel(event: KeyPressEvent) -> None:
        screen.cancel()

    keys.add(Keys.BracketedPaste, filter=active)(lambda event: prompt.paste(event.data))
    keys.add("c-g", filter=active)(lambda event: prompt.edit())
    keys.add("c-q", filter=active)(lambda event: send(steers=False))
    keys.add("s-tab", filter=active)(lambda event: screen.cycle_mode())
    keys.add("tab", filter=active)(lambda event: prompt.tab())
    has_queue = Condition(lambda: bool(screen.inbox.waiting))
    keys.add("up", filter=active & is_empty & has_queue)(lambda event: screen.take_back())
    # Meant for options that are about to appear, they would fill the prompt from its history.
    for key in ("up", "down"):
        keys.add(key, filter=active & is_empty & Condition(lambda: bool(screen.dialog)))(lambda event: None)


def _in_menu(keys: KeyBindings, screen: "Screen", active: Filter) -> None:
    prompt = screen.prompt
    keys.add("escape", filter=active)(lambda event: prompt.close_menu())
    for key in ("up", "c-p", "s-tab"):
        keys.add(key, filter=active)(lambda event: prompt.menu.move(-1))
    for key in ("down", "c-n"):
        keys.add(key, filter=active)(lambda event: prompt.menu.move(1))


def _in_dialog(keys: KeyBindings, screen: "Screen", active: Filter) -> None:
    def dialog() -> OpenDialog:
        assert screen.dialog
        return screen.dialog

    lists = active & Condition(lambda: bool(dialog().dialog.options) and not dialog().noted)
    numbered = active & Condition(lambda: not dialog().takes_text)

    def begin_note() -> None:
        screen.reply.reset()
        screen.view.focus()

    @keys.add("enter", filter=active)
    def confirm(event: KeyPressEvent) -> None:
        had_note = dialog().noted
        dialog().confirm(screen.reply.text.encode(errors="replace").decode())
        if dialog().noted and not had_note:
            begin_note()

    def choose(event: KeyPressEvent) -> None:
        dialog().choose_number(int(event.data))
        screen.latest_key.has_chosen = True
        begin_note()

    @keys.add("escape", filter=active)
    def go_back(event: KeyPressEvent) -> None:
        if dialog().noted:
            dialog().noted = None
            dialog().filter("")
            begin_note()
        elif dialog().escape_cancels:
            screen.cancel()
        else:
            dialog().close(None)

    def move(key: str, steps: int) -> None:
        keys.add(key, filter=lists)(lambda event: dialog().move(steps))

    @keys.add(Keys.Any, filter=numbered)
    def type_past(event: KeyPressEvent) -> None:
        if event.data.isprintable():
            screen.return_keys()
            screen.prompt.buffer.insert_text(event.data)

    @keys.add(Keys.BracketedPaste, filter=numbered)
    def paste_past(event: KeyPressEvent) -> None:
        screen.return_keys()
        screen.prompt.paste(event.data)

    keys.add("c-j", filter=lists)(lambda event: None)
    for number in range(1, MAX_NUMBERED + 1):
        keys.add(str(number), filter=numbered)(choose)
    for steps, names in (
        (-1, ("up", "c-p", "s-tab")),
        (1, ("down", "c-n", "tab")),
        (-MAX_LISTED, ("pageup",)),
        (MAX_LISTED, ("pagedown",)),
    ):
        for name in names:
            move(name, steps)
