workflow: ../triage-todos.yaml
files:
  app.py: |
    def share(total, people):
        return total / people  # TODO: zero people
x-triage: &triage
  phase: triage
  given: {plan: {contains: "app.py:2:"}}
  result: {output: {todos: [{file: app.py, line: 2, priority: high, next_step: Refuse zero.}]}}
x-approved: &approved [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
cases:
  - name: there is nothing to do without such comments
    files: {app.py: pass}
    expect: {outputs: {report: null}, stdout: {contains: Nothing to do}}

  - name: publishes one issue
    stubs:
      - *triage
      - {phase: remote, result: {stdout: origin}}
      - {phase: publish, result: {output: {url: "https://example.com/issues/1"}}}
    replies: *approved
    expect: {outputs: {url: "https://example.com/issues/1"}, state: {listed: 1}}

  - name: with no remote the report is printed
    stubs: [*triage]
    replies: *approved
    expect:
      stdout: {contains: "### High\n\n- [ ] `app.py:2` Refuse zero."}
      phases: {publish: skipped}

  - name: an invented comment is not published
    stubs:
      - phase: triage
        result: {output: {todos: [{file: app.py, line: 1, priority: high, next_step: Made up.}]}}
    expect:
      error: {phase: attempts}
      phases: {review: skipped, publish: skipped}
      state: {done: null}
