name: fix-tests
description: Repair a failing test suite without weakening its tests.
inputs:
  test_command: {type: string, default: "", description: A shell command that runs the tests. By default the project's}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  workspace:
    choices: [in_place, worktree]
    default: in_place
    description: Edit your files, or work on a branch in a git worktree
  publish: {type: boolean, default: false, description: Work in a worktree and propose the fix as a pull request}
  from: {type: string, default: null, description: With publish where to start. By default the remote's base branch}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: fix-tests, description: Names the pull request and its branch}
budget: {usd: 5, tokens: 10M}
workspace:
  mode: "{{ 'worktree' if inputs.publish else inputs.workspace }}"
  fetch: "{{ inputs.publish }}"
  from: "{{ inputs.from if inputs.publish }}"
  base: "{{ inputs.base if inputs.publish }}"
phases:
  - id: night
    if: inputs.publish
    call: nightly-change
    share_state: true
    with:
      title: Fix the failing tests
      survey: commit
      repair: true
      check: "{{ inputs.test_command }}"
      network: "{{ inputs.network }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      task: |
        The tests fail at the commit below. Read the failing tests, the code that they exercise and the latest
        commits; several failures often share one cause. Make the smallest fix of that cause.
        Take the tests as the specification. Change one only if the repository shows that the test itself is
        wrong, and cite that evidence. Do not delete, skip or loosen a test, special-case its inputs, or change
        which tests run. If the cause is outside the repository, such as a missing service, change nothing.
      faults: |-
        - an expected value changed without evidence, or a test left out through configuration;
        - code that special-cases the tests' inputs, swallows the error, or mocks what is being tested;
        - other behaviour that the change breaks;
  - id: morning
    if: inputs.publish
    stop: "{{ phases.night.text }}"

  - {id: baseline, check: "{{ inputs.test_command }}", network: "{{ inputs.network }}", allow_failure: [command]}
  - id: green
    if: phases.baseline.ok
    stop: The tests already pass.
  - id: plan
    plan: |
      `{{ phases.baseline.command }}` fails. Find the cause and plan the smallest fix.
      Read the failing tests and the code that they exercise; several failures often share one cause.
      Take the tests as the specification. Plan to change one only if the repository shows that the test
      itself is wrong, and cite that evidence. If the cause is outside the repository, say so.
      <output>
      {{ phases.baseline.text }}
      </output>
  - id: repair
    loop:
      until: phases.tests.ok and phases.review.output.approved
      max: 8
      phases:
        - id: fix
          checks: [tests]
          must_change: true
          execute: |
            Make the failing tests pass by fixing their cause. Do not delete, skip or loosen a test, special-case
            its inputs, or change which tests run: a reviewer will reject that. If no honest fix exists,
            change nothing and say why.

            Follow this plan, unless the code shows that it is wrong:
            <plan>
            {{ phases.plan.text }}
            </plan>
            {% if previous %}
            This is attempt {{ iteration }}. Earlier edits are still in place. The last attempt reported:
            {{ previous.fix.text }}
            {% endif %}{% if previous.tests.ok %}
            The tests then passed, but the review did not approve:
            {{ previous.review.output | findings }}
            {% else %}
            The tests {{ 'then failed' if previous else 'fail' }}. Their output:
            <output>
            {{ previous.tests.text or previous.tests.error.message or phases.baseline.text }}
            </output>
            {% endif %}
        - {id: tests, check: "{{ inputs.test_command }}", network: "{{ inputs.network }}", allow_failure: true}
        - id: review
          if: phases.tests.ok
          review: |
            `{{ phases.tests.command }}` failed before this change and passes now. Was the pass earned?
            Report each of these as high:
            - a test deleted, skipped, marked as expected to fail, or left out through configuration;
            - an assertion loosened or an expected value changed, unless the repository shows that it was wrong;
            - code that special-cases the tests' inputs, swallows the error, or mocks what is being tested;
            - other behaviour that the change breaks.

            Before the change: {{ phases.baseline.error.message }}
outputs:
  summary: >-
    {{ phases.night.output.summary if inputs.publish
       else 'The tests already pass.' if phases.baseline.ok else phases.review.output.summary }}
  passed: "{{ phases.night.output.passed or phases.baseline.ok or phases.repair.ok }}"
  attempts: "{{ phases.night.output.attempts or phases.repair.iterations or (1 if phases.fix.error else 0) }}"
  changed: "{{ run.changed }}"
print: |-
  {% if phases.night.text %}{{ phases.night.text }}
  {% elif phases.baseline.ok %}The tests already pass.
  {% elif phases.repair.ok %}The tests pass.

  {{ phases.review.output | findings }}
  {% endif %}
