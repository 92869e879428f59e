name: sync-docs
description: Correct the documentation that recent commits made wrong, in a draft pull request.
inputs:
  check: {type: string, default: "", description: A shell command that must pass. By default the project's tests}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  from: {type: string, default: HEAD, description: The branch or commit to start at}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: sync-docs, description: Names the pull request and its branch}
budget: {usd: 2, tokens: 4M}
workspace: {mode: worktree, from: "{{ inputs.from }}"}
phases:
  - id: night
    call: nightly/change.yaml
    with:
      title: Bring the documentation up to date
      survey: code
      may_change: docs
      check: "{{ inputs.check }}"
      network: "{{ inputs.network }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      memory: "{{ state.memory }}"
      task: |
        The files below have changed. Find what the documentation now gets wrong because of that: names, options,
        defaults, commands, examples and described behaviour. Search the docs for each old name and value.
        Correct those places, and add a new public feature only where its siblings are already described.
        Confirm every statement in the code. Keep the author's voice, and leave alone what is still true.
        Edit only documentation files: no code, comments, changelogs or generated pages.
      faults: |-
        - a statement or example that the code does not bear out;
        - true information removed, or text reworded with no error to correct;
  - id: result
    stop: "{{ phases.night.text }}"
finally:
  - id: keep
    if: phases.night.output.memory
    remember: {memory: "{{ phases.night.output.memory }}"}
outputs:
  url: "{{ phases.night.output.url }}"
  branch: "{{ phases.night.output.branch }}"
  summary: "{{ phases.night.output.summary }}"
  changed: "{{ run.changed }}"
print: |
  {{ phases.night.text }}
