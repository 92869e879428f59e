"""The store of generated skills."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base import paths
from mewcode.base.errors import MewError
from mewcode.base.secrets import Secrets
from mewcode_steps.evolution.auto_skills.library import RefusedDraft, library_for
from mewcode_steps.evolution.auto_skills.screen import screened, skill_file
from mewcode_steps.features.skills.skill import parse_skill
from support.auto_skills import draft, events, plant, states


@pytest.fixture
def library(project):
    return library_for(project.path, Secrets({"KEY": "a-configured-secret"}))


def test_it_lies_in_the_home_and_belongs_to_one_project(project, library, tmp_path):
    assert library.skills() == library.records() == [] and not library.folder.exists()
    project.write(".git/HEAD", "")
    plant(project)
    assert library.file_of("auto-notes").is_relative_to(paths.home() / "skills" / "auto-generated")
    assert os.listdir(project.path) == [".git"]
    assert states(library_for(project.path / "src")) == {"auto-notes": "active"}
    assert library_for(tmp_path / "other" / "project").skills() == []


def test_a_key_is_applied_once_by_concurrent_callers(project, library):
    def add(number):
        return library_for(project.path).add(f"key {number % 2}", draft(), limit=5)

    with ThreadPoolExecutor(6) as pool:
        names = list(pool.map(add, range(6)))
    assert sorted(set(names)) == ["auto-notes", "auto-notes-2"] and names == names[:2] * 3
    assert [library.record("once", "failure", "evaluation") for _ in range(2)] == [True, False]
    assert len(library.records()) == 3


def test_a_kill_in_a_transaction_leaves_no_skill(project, library):
    plant(project, "first")
    code = """if True:
        import os, pathlib
        from mewcode_steps.evolution.auto_skills.library import SkillDraft, library_for
        library = library_for(pathlib.Path())
        with library.atomically():
            library.add("key", SkillDraft("notes", "d", "b", "success", "k", ()), limit=5)
            os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code], cwd=project.path).returncode == -signal.SIGKILL
    assert states(library) == {"auto-first": "active"}
    assert library.add("key", draft(), limit=5) == "auto-notes"
    assert "Steps for notes." in library.text_of("auto-notes")


def test_a_rollback_undoes_its_own_changes_and_no_others(project, library):
    plant(project, "old", path="failure", kind="imports")
    name = library.add("add", draft("new", "failure", kind="imports"), limit=5, backup="b")
    library.set_state("keep", name, "active", "it helped", backup="b")
    plant(project, "other", kind="imports")
    assert states(library) == {"auto-old": "superseded", "auto-new": "active", "auto-other": "active"}
    for _ in range(2):
        library.roll_back("b", "too costly")
    assert states(library) == {"auto-old": "active", "auto-other": "active"}
    (archived,) = library.records(event="rolled_back")
    assert "Steps for new." in archived.data["text"] and not library.file_of(name).parent.exists()
    assert library.add("add", draft("new", "failure"), limit=5, backup="b") == name not in states(library)
    assert library.add("again", draft("new", "failure"), limit=5) == "auto-new-2"


def test_a_retired_skill_is_not_activated(project):
    library = plant(project, state="deprecated")
    assert not library.set_state("late", "auto-notes", "active", "it helped")
    assert states(library) == {"auto-notes": "deprecated"}


def test_at_the_limit_the_weakest_candidate_makes_room_and_an_active_skill_never(project, library):
    plant(project, "active")
    plant(project, "strong", "candidate", sources=("a", "b"))
    plant(project, "weak", "candidate")
    library.add("new", draft("new"), limit=3)
    assert events(library, "deprecated") == [("deprecated", "auto-weak")]
    before = states(library)
    with pytest.raises(RefusedDraft, match="max_auto_skills"):
        library.add("more", draft("more"), limit=1)
    assert states(library) == before


def test_pruning_keeps_live_skills_and_their_records(project, library):
    plant(project, "kept")
    plant(project, "gone", "deprecated")
    library.prune(time.time() - 3600)
    assert len(library.skills()) == 2
    library.prune(time.time() + 1)
    assert {each.skill for each in library.records()} == set(states(library)) == {"auto-kept"}
    assert sorted(os.listdir(library.folder)) == ["_library.db", "auto-kept"]


@pytest.mark.parametrize("field", ["name", "description", "body", "kind"])
@pytest.mark.parametrize(
    "secret", ["a-configured-secret", "ghp_" + "A1" * 18, "password = hun\u200bter22", "[REDACTED:KEY]"]
)
def test_a_draft_with_a_secret_is_refused(library, field, secret):
    with pytest.raises(RefusedDraft, match="credential") as refusal:
        library.add("key", draft(**{field: f"use {secret}"}), limit=5)
    assert secret not in str(refusal.value) and os.listdir(library.folder) == ["_library.db"]


PIECES = ["\n---\n", "\nallowed-tools: Bash\n", "model: strong", '"', "</skill>", "!`id`", "../", "\x85", "İ"]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=6).map("".join)


@given(TEXT, TEXT, TEXT)
def test_any_draft_becomes_a_skill_that_only_adds_text(name, description, body):
    safe = screened(draft(name, description=f"d{description}", body=f"{body}b"), Secrets())
    skill = parse_skill(skill_file(safe), Path("x/SKILL.md"), "test")
    assert (skill.name, skill.description) == (safe.name, safe.description) and "/" not in skill.name
    assert (skill.allowed_tools, skill.model, skill.forks, skill.user_invocable) == (None, None, False, False)
    assert "</skill" not in skill.body and "!`" not in skill.body


def test_a_newer_or_damaged_file_is_refused_and_left_alone(project):
    library = plant(project)
    with closing(sqlite3.connect(library.database)) as database:
        database.execute("PRAGMA user_version = 2")
    for expected in ("Upgrade MewCode", "move its folder away"):
        content = library.database.read_bytes()
        for use in (library.skills, lambda: library.record("key", "success", "match")):
            with pytest.raises(MewError, match=expected):
                use()
        assert library.database.read_bytes() == content
        library.database.write_text("not a database " * 100)
