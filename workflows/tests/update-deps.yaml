workflow: ../update-deps.yaml
inputs:
  install: mkdir -p node_modules && cp deps.txt node_modules/
  outdated: echo "left 1 -> 2"
  check: test -z "$(grep bad node_modules/deps.txt)"
files:
  deps.txt: "left 1\n"
cases:
  - name: there is nothing to do when all is up to date
    inputs: {outdated: "true"}
    expect: {stdout: {contains: Nothing to do}, outputs: {changed: []}}

  - name: an update that failed on two nights is left alone
    state: {memory: {given_up: ["left 1 -> 2"]}}
    expect: {stdout: {contains: "Left to you: left 1 -> 2"}}

  - name: publishes a verified and approved change
    stubs:
      - {phase: edit, given: {execute: {contains: "left 1 -> 2"}}, files: {deps.txt: good}, result: {text: One small change.}}
    replies: [{phase: review, turns: [{output: {summary: Sound., findings: []}}]}]
    expect:
      stdout: "Update dependencies: mewcode/update-deps\n"
      phases: {verify: succeeded, publish: succeeded, keep: succeeded}

  - name: a change that fails the check is not published
    stubs: [{phase: edit, files: {deps.txt: bad}, usage: {output_tokens: 100}}]
    expect:
      error: {phase: night/exhausted}
      phases: {verify: failed, review: skipped, publish: skipped, keep: succeeded}

  - name: a spent budget is remembered as a failure
    stubs: [{phase: edit, usage: {output_tokens: 100}, out_of_budget: run}]
    expect:
      status: out_of_budget
      state:
        memory:
          {seen: null, branch: null, done: [], failed: ["left 1 -> 2"], given_up: [], unmerged: [],
           notes: ["Failed: The budget is spent."]}
