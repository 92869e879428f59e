name: implement
description: Plan a task, then work on it until your check passes and a review approves.
inputs:
  task: {type: string, description: What to build or change}
  check:
    type: string
    default: ""
    description: A shell command that must pass, such as your tests; without one, the review alone decides
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  workspace:
    choices: [in_place, worktree]
    default: in_place
    description: Edit your files, or work on a branch in a git worktree
budget: {usd: 10, tokens: 20M}
workspace: "{{ inputs.workspace }}"
phases:
  - id: no_task
    if: not inputs.task | trim
    fail: The task is empty. Give one with -i task=TEXT.

  # A permission rule names one plain command. Anything else is quoted whole for `bash -c`,
  # so that the rule allows this command and none of its pieces or variations.
  - id: agent_check
    set:
      command: >-
        {% set command = inputs.check | trim -%}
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
      Plan this task. Find how the project does similar things, and build on what it has. Include the
      tests and docs that the task calls for. Nobody can answer questions: where the task is unclear,
      choose the most likely reading and state it.

      <task>
      {{ inputs.task }}
      </task>
      {% if inputs.check | trim %}The result must pass `{{ inputs.check }}`.{% endif %}

  - id: work
    loop:
      until: phases.review.output.approved
      max: 8
      phases:
        - id: build
          permissions: {allow: "{{ phases.agent_rules.output.allow }}"}
          execute: |
            Carry out this task in full, in the project's own style, and change nothing unrelated to it.
            Leave no stub, and weaken no test or check to get a pass. Do not commit.
            <task>
            {{ inputs.task }}
            </task>

            Follow this plan, unless the code shows that it is wrong:
            <plan>
            {{ phases.plan.text }}
            </plan>
            {% if inputs.check | trim %}
            Your work must pass a check, which you may run with exactly this command: {{ phases.agent_check.output.command }}
            {% endif %}{% if previous %}
            This is attempt {{ iteration }}. Earlier edits are still in place. The last attempt reported:
            {{ previous.build.text }}
            {% if previous.review.ok %}
            The review did not approve. Fix every high and critical finding:
            {{ previous.review.output | findings }}
            {% else %}
            The check then failed. The end of its output:
            <output>
            {{ (previous.check.text or previous.check.error.message)[-12000:] }}
            </output>
            {% endif %}{% endif %}
        - id: check
          if: inputs.check | trim
          run: exec 2>&1; eval "$CHECK"
          env: {CHECK: "{{ inputs.check }}"}
          sandbox: true
          network: "{{ inputs.network }}"
          timeout: 30m
          allow_failure: true
        - id: review
          if: phases.check.status in ['succeeded', 'skipped']
          review: |
            Does this change do the whole task, and do it correctly?
            <task>
            {{ inputs.task }}
            </task>
            Go through the task's requirements one by one, and look in the files before you call one
            missing. Report as high: a requirement that is missing or only stubbed, wrong behaviour, a
            broken caller, and a test or check that was weakened to get a pass.
            {% if phases.check.ok %}`{{ inputs.check }}` passes, so look for what it does not cover.
            {%- else %}No check was run, so trace the code with care.{% endif %}
outputs:
  summary: "{{ phases.review.output.summary }}"
  approved: "{{ phases.work.ok }}"
  findings: "{{ phases.review.output.findings }}"
  attempts: "{{ phases.work.iterations or 0 }}"
  changed: "{{ run.changed }}"
print: |-
  {% if phases.work.ok %}{{ phases.review.output | findings }}
  {% endif %}
