import pytest

from mewcode.base import paths

FILES = sorted(paths.builtin("schedules").glob("*.yaml"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_built_in_schedule_is_valid(project, file):
    assert len(project.run("schedule", "next", file, "--count", 2, "--json").json) == 2
