import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import PhaseFailure
from mewcode.expressions.templates import Expression, Template

NAMES = {"n": None, "l": [1, None, "é"], "d": {"items": [1], "a": None, "t": True}}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("{{ l }}", [1, None, "é"]),
        ("{{ d.items }}", [1]),
        ("a {{ l }} {{ d.t }}", 'a [1, null, "é"] true'),
        ("{{ 'a' ~ l ~ d.t ~ n }}", 'a[1, null, "é"]true'),
        ("{{ l | join(',') }}", "1,,é"),
        ("{{ [d, d] | join(' ', attribute='items') }}", "[1] [1]"),
        ("{{ l | trim }}", '[1, null, "é"]'),
        ("{{ n | indent }}{{ none | upper }}{{ n | replace('a', 'b') }}", ""),
        ("{{ l | select | map('string') }}", ["1", "é"]),
        ("{{ [[1], n, [[2]]] | flatten }}", [1, 2]),
        ("{{ n.a[0].b }}", None),
        ("<{{ n.a }}{{ 'x' if n }}>", "<>"),
        ("{{ [not n.a, n is none, n == null, n > 1, n | length] }}", [True, True, True, False, 0]),
        ("{{ [d.get('a') | default(3), d.a | default(3), 0 | default(3)] }}", [3, 3, 0]),
        ("{% for x in l %}{{ x | default('-') }}{% endfor %}", "1-é"),
        ("${#a[@]} {{ 1 }} ${#}{# gone #}", "${#a[@]} 1 ${#}"),
        ('{"a": {"b": {{ 1 }}}} {% raw %}${{ x }}{% endraw %}', '{"a": {"b": 1}} ${{ x }}'),
    ],
)
def test_values(source, value):
    assert Template(source).evaluate(NAMES) == value


@pytest.mark.parametrize("source", ["d.t and not n", "{{ d.t and not n }}\n"])
def test_braces_around_a_condition_are_optional(source):
    assert Expression(source).evaluate(NAMES) is True


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("d.itms", "Did you mean 'items'"),
        ("'a' ~ d.nope", "there is no 'nope'"),
        ("l.__class__", "unsafe"),
        ("l.append(1)", "unsafe"),
        ("'a' * 10**9", "too large"),
        ("9 ** 999999", "too large"),
        ("n + 1", "default"),
    ],
)
def test_failures_name_their_cause(source, said):
    with pytest.raises(PhaseFailure, match=said):
        Expression(source).evaluate(NAMES)


@given(st.text() | st.text("{}%# x\r\n$"))
def test_inserted_text_is_never_rendered_again(text):
    assert Template("<{{ x }}>").evaluate({"x": text}) == f"<{text}>"


async def test_paths_below_skipped_and_unreached_phases_are_null(engine):
    outcome = await engine.run("""
        phases:
          - {id: a, if: false, run: exit 1, output: true}
          - {id: b, stop: done}
          - {id: c, set: {v: 1}}
        outputs:
          seen: "{{ [phases.a.output.x.y, phases.c.output.v, phases.c.status, phases.a.ok] }}"
    """)
    assert outcome.outputs == {"seen": [None, None, "skipped", False]}
