"""Reads redirections and here-documents."""

import re

from tree_sitter import Node

from mewcode_steps.agent.permissions.decision import shown
from mewcode_steps.agent.permissions.shell.script import Redirect, Word
from mewcode_steps.agent.permissions.shell.words import VARIABLE, WordReader, is_inert, source

WRITING = frozenset({">", ">>", ">|", "&>", "&>>", ">&"})


def read_redirects(nodes: list[Node], reader: WordReader, data: bytes) -> tuple[list[Word], Word | None]:
    """Records them. Returns the arguments that stand among them, and the text given as input."""
    arguments: list[Word] = []
    stdin = None
    for node in nodes:
        if node.type == "file_redirect":
            extra = _file(node, reader)
        elif node.type == "heredoc_redirect":
            stdin, extra = _here_document(node, reader, data), node.children_by_field_name("argument")
        else:
            texts = [reader.word(child) for child in node.named_children if child.type != "file_descriptor"]
            stdin, extra = texts[-1] if texts else None, []
        arguments += [word for child in extra for word in reader.words(child)]
    return arguments, stdin


def _file(node: Node, reader: WordReader) -> list[Node]:
    operator = next(child.type for child in node.children if not child.is_named)
    descriptor = node.child_by_field_name("descriptor")
    destinations = node.children_by_field_name("destination")
    if operator in (">&-", "<&-"):
        return destinations
    # A file that is open for reading as descriptor 2 can be written through /dev/stderr.
    understood = operator in WRITING or (operator == "<" and descriptor is None)
    if not understood or not destinations or (descriptor and not source(descriptor).isdigit()):
        reader.script.doubt(shown(source(node)))
    for target in reader.words(destinations[0]) if destinations else []:
        if operator == ">&" and re.fullmatch(r"\d*-?", target.text):
            if target.text not in ("1", "2", "-"):
                reader.script.doubt(shown(source(node)))
        else:
            if operator == ">&" and not re.fullmatch(r"[\w./-]+", target.text):
                reader.script.doubt(shown(source(node)))  # Bash expands this target twice.
            reader.script.redirects.append(Redirect(target, reader.directory, operator in WRITING))
    return destinations[1:]


def _here_document(node: Node, reader: WordReader, data: bytes) -> Word:
    parts = {child.type: child for child in node.children}
    start, body, end = (parts.get(f"heredoc_{name}") for name in ("start", "body", "end"))
    marker = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", source(start)) if start else None
    if not (start and body and end and marker):
        reader.script.doubt("a here-document")
        return Word("", known=False)
    first_line_end = data.find(b"\n", start.end_byte)
    indent = rb"\t*" if "<<-" in parts else b""
    closing = re.compile(rb"^%s%s$" % (indent, re.escape(marker[2].encode())), re.MULTILINE)
    close = closing.search(data, first_line_end + 1)
    text = data[first_line_end + 1 : close.start() if close else None].decode(errors="replace")
    heading = [child for child in node.children if child not in (body, end)]
    if (
        not close
        or close.end() != end.end_byte
        or heading[-1].end_byte > first_line_end
        or data[heading[-1].end_byte : first_line_end].strip(b" \t")
    ):
        reader.script.doubt("where a here-document ends")
    if marker[1] or (is_inert(text) and "\\" not in text):
        return Word(text)
    if "\\\n" in text or not is_inert(re.sub(rf"(\\.)|{VARIABLE}", lambda match: match[1] or " ", text)):
        reader.script.doubt("the substitutions in a here-document")
        reader.enter(body)
    return Word(text, known=False)
