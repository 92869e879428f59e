"""Gives new text the line endings of the text that it replaces."""


def to_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def usual_ending(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def restyle(old: str, new: str, ending: str) -> str:
    """`new`, written with LF, ready to replace `old`.

    An unchanged line keeps its ending, a changed one takes that of the line it replaces, and
    further lines get `ending`.
    """
    *old_lines, _ = old.split("\n")
    *new_lines, rest = new.split("\n")
    old_endings = ["\r\n" if line.endswith("\r") else "\n" for line in old_lines]
    if set(old_endings) <= {ending}:
        return new.replace("\n", ending)
    old_lines = [line.removesuffix("\r") for line in old_lines]
    shorter = min(len(old_lines), len(new_lines))
    head = next((n for n in range(shorter) if old_lines[n] != new_lines[n]), shorter)
    tail = next((n for n in range(shorter - head) if old_lines[~n] != new_lines[~n]), shorter - head)
    old_end, new_end = len(old_lines) - tail, len(new_lines) - tail
    by_content: dict[str, list[str]] = {}
    for index in reversed(range(head, old_end)):
        by_content.setdefault(old_lines[index], []).append(old_endings[index])
    endings = old_endings[:head]
    for index in range(head, new_end):
        if kept := by_content.get(new_lines[index]):
            endings.append(kept.pop())
        else:
            endings.append(old_endings[index] if index < old_end else ending)
    endings += old_endings[old_end:]
    return "".join(line + end for line, end in zip(new_lines, endings, strict=True)) + rest
