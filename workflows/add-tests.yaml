name: add-tests
description: Test recently changed code that has no tests, in a draft pull request.
inputs:
  check: {type: string, default: "", description: A shell command that must pass. By default the project's tests}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  from: {type: string, default: null, description: The branch or commit to start at. By default the remote's base branch}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: add-tests, description: Names the pull request and its branch}
budget: {usd: 3, tokens: 6M}
workspace: {fetch: true, from: "{{ inputs.from }}", base: "{{ inputs.base }}"}
phases:
  - id: night
    call: nightly-change
    share_state: true
    with:
      title: Add tests for recently changed code
      survey: sources
      may_change: tests
      check: "{{ inputs.check }}"
      network: "{{ inputs.network }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      task: |
        The files below have changed. Read their tests, and pick the one untested behaviour whose failure would
        hurt users most: an error path, a boundary or a fix with no regression test. Add a few tests of it, through
        the public interface, where the project's test command finds them.
        Each must fail if the behaviour breaks. Take expected values from the docs or from reasoning, not from
        what the code returns. Use no network, sleep, real clock or new dependency, and never mock what is tested.
        Edit only test files, and keep the existing tests as they are. If you find a bug, do not write a test
        that enshrines it: describe it in your reply.
      faults: |-
        - a test that would still pass if the behaviour were broken, or that the test command does not run;
        - a test that repeats an existing one, mocks what it tests, or enshrines a bug;
        - a test that depends on time, order, chance or the network;
  - id: result
    stop: "{{ phases.night.text }}"
outputs:
  url: "{{ phases.night.output.url }}"
  branch: "{{ phases.night.output.branch }}"
  summary: "{{ phases.night.output.summary }}"
  changed: "{{ run.changed }}"
print: |
  {{ phases.night.text }}
