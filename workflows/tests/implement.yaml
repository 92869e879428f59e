workflow: ../implement.yaml
inputs: {task: Add a greeting., check: grep -q Hello greeting.txt}
cases:
  - name: works until the check passes and the review approves
    replies:
      - {phase: plan, when: Add a greeting., turns: [Create greeting.txt.]}
      - phase: work/1/build
        when: Create greeting.txt.
        turns: [{calls: [{WriteFile: {file_path: greeting.txt, content: "Hi\n"}}]}, Done.]
      - phase: work/2/build
        when: The check then failed.
        turns: [{calls: [{Bash: {command: grep -q Hello greeting.txt}}, {ReadFile: {file_path: greeting.txt}},
                         {WriteFile: {file_path: greeting.txt, content: "Hello\n"}}]}, Corrected.]
      - {phase: review, turns: [{output: {summary: Complete., findings: []}}]}
    expect:
      outputs: {approved: true, attempts: 2, changed: [greeting.txt]}
      phases: {work/1/check: failed, work/1/review: skipped, work/2/review: succeeded}
      files: {greeting.txt: "Hello\n"}

  - name: is blocked when an attempt changes nothing
    stubs: [{phase: plan}, {phase: build}]
    expect:
      error: {kind: blocked}
      outputs: {approved: false, attempts: 1}
