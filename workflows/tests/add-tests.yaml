workflow: ../add-tests.yaml
inputs: {check: "test -z \"$(grep -l bad *)\""}
files:
  app.py: "print(1)\n"
  README.md: "An app.\n"
cases:
  - name: there is nothing to do when no code has changed
    files: {app.py: null}
    expect: {stdout: {contains: Nothing to do}, phases: {baseline: skipped}}

  - name: publishes a verified and approved change
    stubs:
      - {phase: edit, given: {execute: {contains: "app.py ("}}, files: {test_app.py: good}, result: {text: One small change.}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: "Add tests for recently changed code: mewcode/add-tests\n"
      phases: {verify: succeeded, publish: succeeded, keep: succeeded}

  - name: a change that fails the check is not published
    stubs: [{phase: edit, files: {test_app.py: bad}, usage: {output_tokens: 100}}]
    expect:
      error: {phase: night/exhausted}
      phases: {verify: failed, review: skipped, publish: skipped, keep: succeeded}

  - name: a red baseline is reported and not held against the night
    files: {README.md: bad}
    expect:
      error: {phase: night/already_red, message: {contains: "already fails before tonight's work"}}
      state: {memory: null}
