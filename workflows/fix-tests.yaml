name: fix-tests
description: Repair a failing test suite without weakening its tests.
inputs:
  test_command: {type: string, default: pytest -q, description: The shell command that runs the tests}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  workspace:
    choices: [in_place, worktree]
    default: in_place
    description: Edit your files, or work on a branch in a git worktree
  publish: {type: boolean, default: false, description: Work in a worktree and propose the fix as a pull request}
  from: {type: string, default: HEAD, description: With publish the branch or commit to start at}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: fix-tests, description: Names the pull request and its branch}
budget: {usd: 5, tokens: 10M}
workspace:
  mode: "{{ 'worktree' if inputs.publish else inputs.workspace }}"
  from: "{{ inputs.from if inputs.publish else null }}"
phases:
  - id: no_command
    if: not inputs.test_command | trim
    fail: The test command is empty. Give one with -i test_command=COMMAND.

  - id: night
    if: inputs.publish
    call: nightly/change.yaml
    with:
      title: Fix the failing tests
      survey: commit
      repair: true
      check: "{{ inputs.test_command }}"
      network: "{{ inputs.network }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      memory: "{{ state.memory }}"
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

  - id: baseline
    run: &run_tests exec 2>&1; eval "$TESTS"
    env: &tests {TESTS: "{{ inputs.test_command }}"}
    sandbox: true
    network: "{{ inputs.network }}"
    timeout: 30m
    allow_failure: true
  - id: green
    if: phases.baseline.ok
    stop: The tests already pass.
  - id: cannot_run
    if: phases.baseline.exit_code in [126, 127, null]
    fail: |
      The test command could not be run to its end. Install what it needs, or give another with -i test_command=COMMAND.
      {{ phases.baseline.error.message }}

  # A permission rule names one plain command. Anything else is quoted whole for `bash -c`,
  # so that the rule allows this command and none of its pieces or variations.
  - id: agent_check
    set:
      command: >-
        {% set command = inputs.test_command | trim -%}
        {% if not command | reject('in',
          ' _-./:=,+@abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789') %}{{ command }}
        {%- else %}bash -c '{{ command | replace("'", "'\\''") }}'{% endif %}
  - id: agent_rules
    set:
      allow: >-
        {{ ['Bash(' ~ phases.agent_check.output.command | replace('*', '\\*') ~ ')']
           if 0 < phases.agent_check.output.command | length <= 2000 else [] }}

  - id: plan
    plan: |
      `{{ inputs.test_command }}` fails. Find the cause and plan the smallest fix.
      Read the failing tests and the code that they exercise; several failures often share one cause.
      Take the tests as the specification. Plan to change one only if the repository shows that the test
      itself is wrong, and cite that evidence. If the cause is outside the repository, say so.

      The end of its output:
      <output>
      {{ phases.baseline.text[-12000:] }}
      </output>

  - id: repair
    loop:
      until: phases.tests.ok and phases.review.output.approved
      max: 8
      phases:
        - id: fix
          permissions: {allow: "{{ phases.agent_rules.output.allow }}"}
          execute: |
            Make the failing tests pass by fixing their cause. Do not delete, skip or loosen a test, special-case
            its inputs, or change which tests run: a reviewer will reject that. If no honest fix exists,
            change nothing and say why.

            You may run the tests with exactly this command: {{ phases.agent_check.output.command }}

            Follow this plan, unless the code shows that it is wrong:
            <plan>
            {{ phases.plan.text }}
            </plan>
            {% if previous %}
            This is attempt {{ iteration }}. Earlier edits are still in place. The last attempt reported:
            {{ previous.fix.text }}
            {% if previous.tests.ok %}
            The tests then passed, but the review did not approve:
            {{ previous.review.output | findings }}
            {% else %}
            The tests then failed. The end of their output:
            <output>
            {{ (previous.tests.text or previous.tests.error.message)[-12000:] }}
            </output>
            {% endif %}{% endif %}
        - id: tests
          run: *run_tests
          env: *tests
          sandbox: true
          network: "{{ inputs.network }}"
          timeout: 30m
          allow_failure: true
        - id: review
          if: phases.tests.ok
          review: |
            `{{ inputs.test_command }}` failed before this change and passes now. Was the pass earned?
            Report each of these as high:
            - a test deleted, skipped, marked as expected to fail, or left out through configuration;
            - an assertion loosened or an expected value changed, unless the repository shows that it was wrong;
            - code that special-cases the tests' inputs, swallows the error, or mocks what is being tested;
            - other behaviour that the change breaks.

            The end of the output before the change:
            <output>
            {{ phases.baseline.text[-4000:] }}
            </output>
finally:
  - id: keep
    if: phases.night.output.memory
    remember: {memory: "{{ phases.night.output.memory }}"}
outputs:
  summary: >-
    {{ phases.night.output.summary if inputs.publish
       else 'The tests already pass.' if phases.baseline.ok else phases.review.output.summary }}
  passed: "{{ phases.night.output.passed or phases.baseline.ok or phases.repair.ok }}"
  attempts: "{{ phases.night.output.attempts or phases.repair.iterations or 0 }}"
  changed: "{{ run.changed }}"
print: |-
  {% if phases.night.text %}{{ phases.night.text }}
  {% elif phases.baseline.ok %}The tests already pass.
  {% elif phases.repair.ok %}The tests pass.

  {{ phases.review.output | findings }}
  {% endif %}
