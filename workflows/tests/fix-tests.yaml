workflow: ../fix-tests.yaml
inputs: {test_command: bash test.sh}
files:
  test.sh: grep -qx 4 sum.txt || { echo "expected 4"; exit 1; }
  sum.txt: "5\n"
cases:
  - name: stops at once if the tests pass
    files: {sum.txt: "4\n"}
    expect:
      stdout: "The tests already pass.\n"
      outputs: {passed: true, attempts: 0}

  - name: a missing command costs no model call
    stubs: [{phase: baseline, result: {exit_code: 127}}]
    expect: {error: {kind: cannot_run, phase: baseline}}

  - name: an agent that changes nothing is not asked again
    stubs:
      - {phase: plan}
      - {phase: fix, given: {execute: {contains: expected 4}}, result: {text: The database is down.}}
    expect:
      error: {kind: blocked, message: {contains: The database is down.}}
      outputs: {passed: false, attempts: 1}

  - name: a weakened test is sent back
    stubs:
      - {phase: plan, given: {plan: {contains: expected 4}}, result: {text: Correct the sum.}}
      - {phase: repair/1/fix, files: {test.sh: exit 0}}
      - phase: repair/2/fix
        given: {execute: {contains: [Correct the sum., The test was gutted]}}
        files:
          test.sh: grep -qx 4 sum.txt || { echo "expected 4"; exit 1; }
          sum.txt: "4\n"
    replies:
      - phase: repair/1/review
        when: exit 0
        turns:
          - output:
              summary: Not earned.
              findings: [{file: test.sh, line: 1, severity: high, title: The test was gutted, detail: Restore it.}]
      - {phase: repair/2/review, turns: [{output: {summary: The sum is right., findings: []}}]}
    expect:
      outputs: {passed: true, attempts: 2, changed: [sum.txt], summary: The sum is right.}
