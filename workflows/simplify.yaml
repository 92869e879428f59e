name: simplify
description: Simplify recently changed code without changing its behaviour, in a draft pull request.
inputs:
  check: {type: string, default: "", description: A shell command that must pass. By default the project's tests}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  from: {type: string, default: null, description: The branch or commit to start at. By default the remote's base branch}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: simplify, description: Names the pull request and its branch}
budget: {usd: 3, tokens: 6M}
workspace: {fetch: true, from: "{{ inputs.from }}", base: "{{ inputs.base }}"}
phases:
  - id: night
    call: nightly-change
    share_state: true
    with:
      title: Simplify recently changed code
      survey: sources
      may_change: no_tests
      check: "{{ inputs.check }}"
      network: "{{ inputs.network }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      task: |
        The files below have changed. Make the one simplification in them that most helps the next reader: remove
        dead code, merge duplicated logic, use a helper that exists already, or flatten needless indirection.
        Behaviour must stay exactly as it is, errors, side effects and public names included. Before you call
        anything unused, search the whole repository for it, strings and configuration too. Prefer code that the
        tests exercise. Renaming, restyling and denser code are not simplifications. Do not edit tests.
      faults: |-
        - any change of behaviour, also in errors, edge cases, the order of side effects or speed;
        - a public name removed or changed, or removed code that something still reaches;
        - a change of taste only, or code that is shorter but harder to read;
  - id: result
    stop: "{{ phases.night.text }}"
outputs:
  url: "{{ phases.night.output.url }}"
  branch: "{{ phases.night.output.branch }}"
  summary: "{{ phases.night.output.summary }}"
  changed: "{{ run.changed }}"
print: |
  {{ phases.night.text }}
