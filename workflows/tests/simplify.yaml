workflow: ../simplify.yaml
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
      - {phase: edit, given: {execute: {contains: "app.py ("}}, files: {app.py: good}, result: {text: One small change.}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: "Simplify recently changed code: mewcode/simplify\n"
      phases: {verify: succeeded, publish: succeeded, keep: succeeded}

  - name: a change that fails the check is not published
    stubs: [{phase: edit, files: {app.py: bad}, usage: {output_tokens: 100}}]
    expect:
      error: {phase: night/exhausted}
      phases: {verify: failed, review: skipped, publish: skipped, keep: succeeded}

  - name: the agent may find nothing worth changing
    stubs: [{phase: edit, result: {text: It is simple.}}]
    expect:
      stdout: "Nothing to do: no change was worth proposing. It is simple.\n"
      phases: {publish: skipped, keep: succeeded}

  - name: a change that the review refuses is not published
    stubs:
      - {phase: edit, files: {app.py: good}}
      - {phase: review, result: {output: {approved: false, summary: It prints nothing., findings: [], files: []}}}
    expect:
      error: {phase: night/exhausted}
      phases: {verify: succeeded, publish: skipped}

  - name: a skipped publication is not reported as a proposal
    stubs:
      - {phase: edit, files: {app.py: good}}
      - {phase: publish, result: {output: {action: skipped, reason: The base has it., url: null, branch: null}}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: {contains: "Left to you: nothing was published. The base has it."}
