workflow: ../fix-tests.yaml
inputs: {publish: true, test_command: grep good sum.txt}
files:
  sum.txt: "5\n"
cases:
  - name: there is nothing to do when the tests pass
    files: {sum.txt: good}
    expect: {stdout: "Nothing to do: the tests pass.\n", outputs: {passed: true}}

  - name: publishes a verified and approved change
    stubs:
      - {phase: edit, given: {execute: {contains: "The tests fail"}}, files: {sum.txt: good}, result: {text: One small change.}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: "Fix the failing tests: mewcode/fix-tests\n"
      phases: {verify: succeeded, publish: succeeded, keep: succeeded}

  - name: a change that fails the check is not published
    stubs:
      - {phase: 1/edit, files: {sum.txt: bad}, usage: {output_tokens: 100}}
      - {phase: 2/edit, files: {sum.txt: worse}}
      - {phase: 3/edit, files: {sum.txt: worst}}
    expect:
      error: {phase: night/exhausted}
      phases: {verify: failed, review: skipped, publish: skipped, keep: succeeded}

  - name: finding no fix is a failure
    stubs: [{phase: edit, result: {text: The database is down.}}]
    expect: {error: {kind: blocked, message: {contains: The database is down.}}, outputs: {passed: false}}
