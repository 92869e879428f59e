from pathlib import Path


def mentioned_files(text: str, directory: Path) -> list[str]:
    return []
