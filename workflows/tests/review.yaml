workflow: ../review.yaml
files: {price.py: "TOTAL = 10\n"}
x-finding: &finding {file: price.py, line: 1, severity: high, title: Divides by zero, detail: It fails on import.}
x-clean: &clean {output: {summary: Sound., findings: []}}
cases:
  - name: with no changes, calls no model
    inputs: {format: json}
    expect:
      outputs: {findings: [], approved: false, files: []}
      phases: {confirm: skipped}

  - name: approves a sound change without a second pass
    uncommitted: {price.py: "TOTAL = 12\n"}
    replies: [{phase: reviewers, when: TOTAL = 12, turns: [*clean]}]
    expect:
      outputs: {approved: true, files: [price.py]}
      phases: {confirm: skipped}

  - name: a confirmed finding is printed and fails the gate
    inputs: {fail_on: high}
    uncommitted: {price.py: "TOTAL = 10 / 0\n"}
    replies:
      - {phase: logic, turns: [{output: {summary: Broken., findings: [*finding]}}]}
      - {phase: reviewers, turns: [*clean]}
      - {phase: confirm, when: Divides by zero, turns: [{output: {summary: Broken., findings: [*finding]}}]}
    expect:
      error: {kind: fail, phase: gate}
      outputs: {approved: false, findings: [*finding]}
      stdout: {contains: Divides by zero}

  - name: a reviewer that fails leaves no report
    stubs: [{phase: security, error: {kind: provider, message: The provider is down.}}]
    expect:
      error: {kind: provider}
      outputs: {approved: false, findings: null}
      stdout: ""
