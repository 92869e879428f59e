"""Where MewCode keeps and looks for things."""

import os
from pathlib import Path

PROJECT_FOLDER = ".mewcode"


def system_folder() -> Path:
    """Where an organisation keeps instructions for everyone on this machine."""
    return Path(os.environ.get("MEWCODE_SYSTEM_DIR") or "/etc/mewcode")


def home() -> Path:
    return Path(os.environ.get("MEWCODE_HOME") or "~/.mewcode").expanduser().resolve()


def private_folder(path: Path) -> Path:
    """Creates `path` and any missing parents so that only their owner can enter them."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def run_folder(home: Path, run_id: str) -> Path:
    """The run's lock and list of processes. Ids ignore case, as some file systems do."""
    return home / "runs" / run_id.lower()


def scratch_folder(home: Path, run_id: str) -> Path:
    """The run's temporary folder, which agents may use."""
    return home / "tmp" / run_id.lower()


def project_root(directory: Path) -> Path:
    """The nearest folder with MewCode's settings or a git repository; failing that, `directory`."""
    user_folders = (home(), Path("~/.mewcode").expanduser().resolve())
    for folder in (directory, *directory.parents):
        settings = folder / PROJECT_FOLDER
        if (settings.is_dir() and settings.resolve() not in user_folders) or (folder / ".git").exists():
            return folder
    return directory


def builtin(name: str) -> Path:
    """A folder of built-in YAML: inside the package when installed, else in the checkout."""
    package = Path(__file__).parent.parent
    packaged = package / "builtin" / name
    return packaged if packaged.is_dir() else package.parent.parent / name
