import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.workspace.diffs import FileDiff, diff_texts
from mewcode_steps.kinds.review.split import split_diff

lines = st.lists(st.text("ab+-@ \r\fé猫🐈", max_size=80) | st.just("same"), max_size=15)


def rows(parts):
    """Each hunk line's file, number and text, with long lines joined again."""
    found = []
    for part in parts:
        assert part.startswith("diff --git ")
        for line in part.split("\n")[:-1]:
            if line.startswith("diff --git "):
                path = line.rpartition("/")[2]
            elif line[5] == "~":
                found[-1][2] += line[6:]
            elif not line.startswith(("--- ", "+++ ")):
                found.append([path, line[:5].strip(), line[6:]])
    return found


@pytest.mark.exhaustive
@given(st.lists(st.tuples(lines, lines), max_size=3), st.integers(80, 900))
def test_nothing_is_dropped_and_numbers_are_right(versions, max_bytes):
    files = [diff_texts(str(n), "\n".join(old), "\n".join(new)) for n, (old, new) in enumerate(versions)]
    parts = split_diff(files, max_bytes)
    assert all(len(part.encode()) <= max_bytes for part in parts)
    found = rows(parts)
    expected = [(file.path, line) for file in files for line in file.patch.split("\n")[3:-1]]
    assert [(path, text) for path, _, text in found] == expected
    for path, number, text in found:
        assert bool(number) == (text[0] in " +")
        if number:
            assert versions[int(path)][1][int(number) - 1] == text[1:]


def test_small_files_share_a_part_and_stay_whole():
    files = [diff_texts(name, "", "x\n" * 10) for name in "abc"]
    a, b, c = (split_diff([file], 1000)[0] for file in files)
    assert split_diff(files, len(a) * 3 - 1) == [a + b, c]


def test_a_large_file_is_split_between_hunks():
    before = "".join(f"{number}\n" for number in range(100))
    parts = split_diff([diff_texts("a", before, before.replace("5\n", "five\n"))], 300)
    assert len(parts) > 1
    assert all(part.split("\n")[3].strip().startswith("@@") for part in parts)


def test_binary_files_are_named():
    (part,) = split_diff([diff_texts("logo.png", None, "\0"), FileDiff("icon.png", "", True)], 1000)
    assert "b/logo.png differ" in part and "Binary file icon.png" in part


def test_a_limit_with_no_room_is_refused():
    with pytest.raises(ValueError, match="Allow at least"):
        split_diff([diff_texts("a", "", "x\n")], 20)
