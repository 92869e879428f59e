name: implement
description: Plan a task, then work on it until your check passes and a review approves.
inputs:
  task: {type: string, min: 1, description: What to build or change}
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
  - id: plan
    checks: [check]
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
          checks: [check]
          must_change: true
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
            {% if previous %}
            This is attempt {{ iteration }}. Earlier edits are still in place. The last attempt reported:
            {{ previous.build.text }}
            {% if previous.review.ok %}
            The review did not approve. Fix every high and critical finding:
            {{ previous.review.output | findings }}
            {% else %}
            The check then failed. Its output:
            <output>
            {{ previous.check.text or previous.check.error.message }}
            </output>
            {% endif %}{% endif %}
        - id: check
          if: inputs.check | trim
          check: "{{ inputs.check }}"
          network: "{{ inputs.network }}"
          allow_failure: [command, timeout]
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
  attempts: "{{ phases.work.iterations or (1 if phases.build.status != 'skipped' else 0) }}"
  changed: "{{ run.changed }}"
print: |-
  {% if phases.work.ok %}{{ phases.review.output | findings }}
  {% endif %}
