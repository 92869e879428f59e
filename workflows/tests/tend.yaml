workflow: ../tend.yaml
inputs: {check: "true"}
files:
  sum.txt: "4\n"
cases:
  - name: calls no model if nothing wants an answer
    stubs: [{phase: found}]
    expect: {stdout: "Nothing to do: no pull request wants an answer.\n"}

  - name: a question gets a reply and no commit
    stubs:
      - phase: found
        result:
          items:
            - {number: 7, url: "#7", title: Fix, body: "", branch: fix, base: main, start: HEAD, rounds: 0, threads: [],
               comments: [], checks: [], conflicts: [], requests: [{id: 1, key: comment 1, thread: null, text: Why?}]}
      - {phase: edit, result: {output: {subject: "", replies: [{id: 1, reply: Because.}]}}}
    expect:
      stdout: "#7: replied\n"
      phases: {verify: skipped, push: skipped, reply: succeeded}
