import pytest

from mewcode.base.errors import InvalidFile
from mewcode.spec.loader import load_workflow


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("language") / "flow.yaml"

    def load_content(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_workflow(path, "flow.yaml")

    return load_content


@pytest.fixture(scope="session")
def problems(load):
    def problems_in(content):
        with pytest.raises(InvalidFile) as refused:
            load(content)
        return refused.value.problems

    return problems_in
