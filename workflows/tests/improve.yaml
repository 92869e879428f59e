workflow: ../improve.yaml
inputs: {goal: Raise the score., check: test ! -e broken, score: cat score.txt}
files: {score.txt: "5\n"}
cases:
  - name: keeps only what passes and scores better, until the budget is spent
    stubs:
      - {phase: search/1/attempt, files: {score.txt: "7\n"}}
      - {phase: search/2/attempt, files: {score.txt: "9\n", broken: ""}}
      - {phase: search/3/attempt, files: {score.txt: "6\n"}}
      - {phase: search/4/attempt, files: {score.txt: "8\n"}, out_of_budget: run}
    expect:
      outputs: {improved: true, baseline: 5, best: 7, attempts: 3, reason: budget, changed: [score.txt]}
      files: {score.txt: "7\n", broken: null}

  - name: lower can be better, in a worktree
    inputs: {direction: lower, max_attempts: 1, workspace: worktree}
    stubs: [{phase: attempt, files: {score.txt: "3\n"}}]
    expect:
      outputs: {best: 3, reason: max}
      files: {score.txt: "3\n"}

  - name: a check that fails at the start costs no model call
    uncommitted: {broken: ""}
    expect: {error: {phase: already_red}}
