description: Make a change, add a line about it to the changelog, and ask whether it is good.
inputs:
  task: {type: string, description: What to change}
budget: {usd: 1, tokens: 1M}
phases:
  - id: change
    tools: [Outline, Glob, Grep, ReadFile, EditFile, WriteFile]
    execute: |
      {{ inputs.task }}
      Look at a Python file with Outline before you read it. Reply with one line for the changelog.
  - id: entry
    append: "- {{ phases.change.text }}"
    file: CHANGELOG.md
  - id: verdict
    ask: Is the change good?
    choices: ["yes", "no"]
outputs:
  line: "{{ phases.entry.line }}"
  good: "{{ phases.verdict.text == 'yes' }}"
