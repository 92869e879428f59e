import html
import re

from hypothesis import given
from hypothesis import strategies as st

from mewcode.spec.loader import load_workflow
from mewcode_cli.commands.mermaid import flowchart, quoted
from mewcode_cli.common.display.text import one_line


def arrows(project, text):
    """Each as (tail, label, head), where a node goes by the first line of its label."""
    chart = flowchart(load_workflow(project.write("flow.yaml", text)).workflow)
    names = dict(re.findall(r'^ *(n\d+)[(\[{/]+"([^"<]*)', chart, re.M))
    found = re.findall(r'^  (n\d+) -\.?->(?:\|"(.*)"\|)? (n\d+)$', chart, re.M)
    return {(names[tail], label, names[head]) for tail, label, head in found}


def test_a_condition_can_be_passed_by_and_a_stop_leads_to_finally(project):
    text = """
        phases:
          - {id: a, run: x}
          - {id: done, if: phases.a.ok, stop: Enough.}
          - {id: b, run: x}
        finally:
          - {id: tidy, run: x}
    """
    always = "after success, failure or a spent budget"
    assert arrows(project, text) == {
        ("start", "", "a"),
        ("a", "", "if phases.a.ok"),
        ("if phases.a.ok", "yes", "done"),
        ("if phases.a.ok", "no", "b"),
        ("done", "", always),
        ("b", "", always),
        (always, "", "tidy"),
        ("tidy", "", "end"),
    }


def test_branches_follow_their_needs_inside_a_loop(project):
    text = """
        phases:
          - id: again
            loop:
              until: phases.c.ok
              phases:
                - id: both
                  parallel: [{id: c, run: x, needs: [a]}, {id: a, run: x}, {id: b, run: x}]
    """
    assert arrows(project, text) == {
        ("start", "", "each iteration"),
        ("each iteration", "", "together"),
        ("together", "", "a"),
        ("together", "", "b"),
        ("a", "", "c"),
        ("b", "", "until phases.c.ok"),
        ("c", "", "until phases.c.ok"),
        ("until phases.c.ok", "repeat", "each iteration"),
        ("until phases.c.ok", "done", "end"),
    }


def test_a_stop_in_a_called_workflow_returns_to_the_caller(project):
    project.write("child.yaml", "phases: [{id: early, stop: Done.}]")
    found = arrows(project, "phases: [{id: child, call: child.yaml}, {id: subgraph, run: x}]")
    assert found == {("start", "", "early"), ("early", "", "subgraph"), ("subgraph", "", "end")}


@given(st.text('"<>&#;%`$*_:|[]{}\\\n\ufb02 a1.-中', min_size=1, max_size=30) | st.just("direction LR"))
def test_any_text_stays_text(text):
    label = quoted(text)[1:-1]
    assert not re.search(r'["<>&#;%`$*:|\[\]{}\\\n\ufb02]|direction ', re.sub(r"#\d+;", "", label))
    assert html.unescape(re.sub(r"#(\d+);", r"&#\1;", label)) == one_line(text)
