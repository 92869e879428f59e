"""The figures in docs/memory.md. Run with -s to see them."""

from pathlib import Path

import pytest
import yaml

from mewcode_steps.features.memory.recall import relevant
from mewcode_steps.features.memory.settings import MemorySettings

LABELLED = yaml.safe_load(Path(__file__).with_name("labelled.yaml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("language", LABELLED)
def test_a_task_that_shares_words_with_a_memory_recalls_it(library, project, language):
    for name, part in LABELLED.items():
        for number, row in enumerate(part["memories"]):
            project.write(f".mewcode/memory/{name}{number}.md", row[0])

    def recalled(task):
        return [entry.text for entry in relevant(library, task, MemorySettings().max_recalled)]

    rows, unrelated = LABELLED[language]["memories"], LABELLED[language]["unrelated"]
    figures = {
        "recalled": sum(memory in recalled(task) for memory, task, _ in rows),
        "first": sum([memory] == recalled(task)[:1] for memory, task, _ in rows),
        "others with them": sum(len(set(recalled(task)) - {memory}) for memory, task, _ in rows),
        "reworded": sum(memory in recalled(task) for memory, _, task in rows),
        "unrelated tasks with any": sum(bool(recalled(task)) for task in unrelated),
    }
    print(language, len(rows), figures)
    assert figures["recalled"] == len(rows)
    assert figures["others with them"] <= len(rows)
    assert figures["unrelated tasks with any"] <= 2
