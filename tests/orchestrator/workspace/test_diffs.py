import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.process.git_names import quote, unquote
from mewcode.workspace.diffs import diff_texts, parse_diff
from support.repos import git, make_repo, write_files

LINES = ["a\n", "b\r\n", "\n", "\f", "\r", "end", "diff --git a/x b/x\n", "Binary files a and b differ\n"]
texts = st.none() | st.lists(st.sampled_from(LINES)).map("".join)
paths = st.text('ab /"\\\n\té', min_size=1)


@given(st.binary())
def test_quoting_can_be_undone(name):
    assert unquote(quote(name)) == name


@pytest.mark.exhaustive
@given(st.dictionaries(paths, st.tuples(texts, texts)))
def test_joined_patches_are_parsed_apart(versions):
    files = [diff_texts(path, *pair) for path, pair in versions.items() if pair[0] != pair[1]]
    assert parse_diff("".join(file.patch for file in files).encode()) == files


def test_git_applies_what_diff_texts_writes(tmp_path):
    before = {"edit": "a\fb\r\nno newline", "gone": "x\n", "emptied": "x\n"}
    after = {"edit": "a\fc\r\nno newline\n", "new": "y", "blank": "", "emptied": ""}
    make_repo(tmp_path, before)
    patch = "".join(diff_texts(name, before.get(name), after.get(name)).patch for name in before | after)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], cwd=tmp_path, input=patch.encode(), check=True)
    assert {path.name: path.read_bytes().decode() for path in tmp_path.iterdir() if path.is_file()} == after


def test_binary_and_equal_texts():
    assert diff_texts("a", None, "\0").binary
    assert diff_texts("a", "same", "same").patch == ""


def test_what_git_writes_for_renames_modes_types_and_other_encodings(tmp_path):
    make_repo(tmp_path, {"old name": "moved\n", "link": "file\n", "script": "#!\n"})
    (tmp_path / "old name").rename(tmp_path / 'new "name"')
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("script")
    (tmp_path / "script").chmod(0o755)
    write_files(tmp_path, {"latin": b"caf\xe9\n"})
    git(tmp_path, "add", "--all")
    files = parse_diff(subprocess.check_output(["git", "diff", "--cached"], cwd=tmp_path))
    assert [file.path for file in files] == ["latin", "link", 'new "name"', "script"]
    assert files[0].patch.endswith("+café\n")
    assert "-file\n" in files[1].patch and "+script\n" in files[1].patch
