"""The one tool that every client has."""

from pathlib import Path


async def read_file(file_path: str) -> str:
    """Reads a text file, with line numbers."""
    lines = Path(file_path).read_text().splitlines()
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
