workflow: ../nightly-change.yaml
inputs: {key: tidy, title: Tidy, survey: sources, task: Tidy it., faults: "- untidiness;", check: "true"}
files: {app.py: "print(1)\n"}
cases:
  - name: it is for a job that works in a worktree
    expect: {error: {kind: configuration, phase: carry}}

  - name: an item that failed twice is not taken on again
    state: {memory: {given_up: ["app.py (b917a726c9)"]}}
    expect: {phases: {idle: succeeded, carry: skipped}}
