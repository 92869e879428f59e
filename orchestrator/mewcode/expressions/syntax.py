"""What reading a template can find: the names that it uses, or a fault."""

Reference = tuple[str | int, ...]


class BadSyntax(Exception):
    def __init__(self, message: str, line: int, hint: str = "") -> None:
        self.message = message
        self.line = line
        self.hint = hint
