workflow: ../fix-issues.yaml
inputs: {check: sh test.sh}
files:
  test.sh: "true"
  sum.txt: "5\n"
x-found: &found
  phase: found
  result:
    start: HEAD
    room: 1
    items:
      - {number: 7, state: ready, key: issue-7, request: label 1, title: 2 + 2 is 5, body: "", comments: [], was_asked: false}
cases:
  - name: calls no model if no issue is ready
    stubs: [{phase: found, result: {items: [{number: 7, state: waiting}]}}]
    expect: {stdout: "Nothing to do: no issue is ready.\n"}

  - name: a test fails first, and the fix is proposed
    stubs:
      - *found
      - {phase: plan, result: {output: {question: "", plan: Mend it., needs_test: true}}}
      - {phase: test, files: {test.sh: grep 4 sum.txt}}
      - {phase: fix, given: {execute: {contains: A new test shows the issue}}, files: {sum.txt: "4\n"}}
      - {phase: review, result: {output: {summary: Sound., findings: [], approved: true}}}
      - {phase: now, result: {items: [{number: 7, state: ready}]}}
    expect:
      phases: {failing: failed, verify: succeeded, propose: succeeded}

  - name: an unclear issue gets a question
    stubs:
      - *found
      - {phase: plan, result: {output: {question: Which sum?, plan: "", needs_test: true}}}
    expect: {stdout: "#7 is unclear, and got a question.\n"}
