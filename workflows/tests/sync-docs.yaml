workflow: ../sync-docs.yaml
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
      - {phase: edit, given: {execute: {contains: "app.py ("}}, files: {README.md: good}, result: {text: One small change.}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: "Bring the documentation up to date: mewcode/sync-docs\n"
      phases: {verify: succeeded, publish: succeeded, keep: succeeded}

  - name: a change that fails the check is not published
    stubs: [{phase: edit, files: {README.md: bad}, usage: {output_tokens: 100}}]
    expect:
      error: {phase: night/exhausted}
      phases: {verify: failed, review: skipped, publish: skipped, keep: succeeded}

  - name: code is not its to change
    stubs: [{phase: edit, files: {app.py: good}}]
    expect:
      error: {phase: night/exhausted, message: {contains: the limits on files}}
      phases: {verify: skipped, publish: skipped}
