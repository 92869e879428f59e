name: nightly-change
description: What the nightly jobs call. Look for work, change, verify, review, and publish.
inputs:
  key: {type: string, min: 1, description: Names the pull request and its branch}
  title: {type: string, description: Of the pull request}
  survey: {choices: [commit, code, sources, dependencies], description: What counts as tonight's work}
  batch: {type: integer, default: 40, min: 1, description: The most items to take on}
  task: {type: string, description: What the agent is to do with them}
  faults: {type: string, description: What the reviewer must reject}
  may_change: {choices: [anything, docs, tests, no_tests], default: anything}
  repair: {type: boolean, default: false, description: The check is expected to fail at first}
  check: {type: string, default: ""}
  install: {type: string, default: ""}
  outdated: {type: string, default: ""}
  network: {type: boolean, default: false}
  hosts: {type: list, default: []}
  base: {type: string, default: null}
x-network: &network {network: "{{ inputs.network and (inputs.hosts or true) }}"}
x-lenient: &lenient {<<: *network, allow_failure: true}
phases:
  - id: survey
    survey: "{{ inputs.survey }}"
    memory: "{{ state.memory }}"
    limit: "{{ inputs.batch }}"
    install: "{{ inputs.install }}"
    outdated: "{{ inputs.outdated }}"
    <<: *network
  - id: idle
    if: not phases.survey.items
    stop: >-
      {% if phases.survey.given_up %}Left to you: {{ 'the failing tests at ' if inputs.repair }}
      {{- phases.survey.given_up[:5] | join(', ') }}, after two failed nights.
      {%- else %}Nothing to do: there is no new work since the last night.{% endif %}

  - {id: carry, carry: "{{ inputs.key }}", base: "{{ inputs.base }}", branch: "{{ phases.survey.memory.branch }}"}
  - id: earlier
    set:
      summaries: "{{ phases.survey.memory.unmerged if phases.carry.text else [] }}"
      declined: "{{ ([state.declined, phases.survey.memory.unmerged if phases.carry.declined] | flatten | unique)[-10:] }}"
  - {id: refused, if: phases.carry.declined, remember: {declined: "{{ phases.earlier.output.declined }}"}}
  - id: backlog
    if: phases.earlier.output.summaries | length >= 3
    stop: "Left to you: three nights of work wait on {{ phases.carry.text }}. Merge or delete that branch."
  - {id: reinstall, if: phases.carry.text and inputs.survey == 'dependencies', upgrade: [], install: "{{ inputs.install }}", <<: *network}

  - {id: baseline, check: "{{ inputs.check }}", allow_failure: [command], <<: *network}
  - id: green
    if: inputs.repair and phases.baseline.ok
    stop: "Nothing to do: the tests pass{{ ' with the fix that waits on ' ~ phases.carry.text if phases.carry.text }}."
  - id: already_red
    if: not (inputs.repair or phases.baseline.ok)
    fail: |
      The check already fails before tonight's work{{ ', with the unmerged changes of ' ~ phases.carry.text if phases.carry.text }}. Nothing was tried.
      {{ phases.baseline.error.message }}
  - {id: format_before, if: project.format, check: format, <<: *lenient}
  - {id: lint_before, if: project.lint, check: lint, <<: *lenient}

  - id: attempts
    loop:
      until: phases.review.output.approved or not phases.scope.ok or iteration == 3
      phases:
        - id: edit
          checks: [lint, verify]
          must_change: "{{ inputs.repair }}"
          network: "{{ inputs.hosts or null }}"
          execute: |
            {{ inputs.task }}
            <items>
            {{ phases.survey.items | join('\n') }}
            </items>
            {% if inputs.repair %}<output>
            {{ phases.baseline.text }}
            </output>
            {% endif %}
            Nobody is watching. Your change becomes a draft pull request, which a busy maintainer must be able to
            judge in five minutes: keep to one purpose and to about 150 changed lines, lock files aside. Follow
            the project's conventions. Do not reformat or fix other things on the way, edit CI settings, leave
            scratch files, or commit. If nothing is clearly worth that person's time, change nothing and say why.
            Your final reply goes into the pull request: in a few sentences, what you changed and why.
            {% if phases.carry.text %}
            The uncommitted changes that you find are earlier work that awaits review. Keep them.
            {% endif %}{% if phases.earlier.output.declined %}
            The maintainer declined these changes. Do not propose them again:
            {% for summary in phases.earlier.output.declined %}- {{ summary[:600] }}
            {% endfor %}{% endif %}{% if phases.survey.memory.notes %}
            Earlier nights follow. Do not repeat what failed, or redo what was proposed: it may have been declined.
            {% for note in phases.survey.memory.notes %}- {{ note }}
            {% endfor %}{% endif %}{% if previous %}
            This is attempt {{ iteration }} of 3, and your edits are still in place. Repair them, or undo the part
            that cannot work, and describe the whole change again. You reported: {{ previous.edit.text }}
            {% if previous.scope.output.outside %}
            This job may not change these files. Put them back as they were: {{ previous.scope.output.outside | join(', ') }}
            {% endif %}{% for step in [previous.install, previous.lint, previous.verify] if step.error %}
            The check then failed. {{ step.error.message.splitlines()[0] }}
            <output>
            {{ step.get('text') or step.error.message }}
            </output>
            {% endfor %}{% if previous.review.ok %}
            The check passed, but the review did not approve:
            {{ previous.review.output | findings }}
            {% endif %}{% endif %}
        - id: install
          if: inputs.survey == 'dependencies'
          upgrade: "{{ phases.survey.items }}"
          install: "{{ inputs.install }}"
          <<: *lenient
        - id: scope
          if: previous or phases.edit.changed or phases.install.changed or phases.install.error
          set:
            outside: "{{ run.changed | reject('in', phases.carry.changed) | outside_of(inputs.may_change) }}"
        - {id: format, if: phases.scope.ok and phases.format_before.ran, check: format, fixes: true, baseline: format_before, <<: *lenient}
        - {id: lint, if: phases.scope.ok and phases.lint_before.ran, check: lint, baseline: lint_before, <<: *lenient}
        - id: verify
          if: phases.scope.ok and not (phases.scope.output.outside or phases.install.error)
          check: "{{ inputs.check }}"
          <<: *lenient
        - id: review
          if: phases.verify.ok and not phases.lint.error
          all_files: "{{ inputs.survey == 'dependencies' }}"  # The lock file is that job's work.
          review: |
            An unattended job made this change, to be proposed as "{{ inputs.title }}".
            `{{ phases.verify.command }}` passes with it. Would a careful maintainer merge it as it is?
            Check it against the code, not against its author's word. Report each of these as high:
            {{ inputs.faults }}
            - a test or check that is deleted, skipped or loosened, unless the repository shows that it was wrong;
            - edits that do not serve the purpose, and stray files such as caches, logs or build output;
            - anything that the author claims and the change does not do.
            {% if phases.carry.text %}
            The diff includes unmerged work of earlier nights, which the author's account does not cover.
            {% endif %}
            <account>
            {{ phases.edit.text[:4000] }}
            </account>

  - id: declined
    if: not phases.scope.ok
    stop: "Nothing to do: no change was worth proposing. {{ phases.edit.text }}"
  - id: exhausted
    if: not phases.review.output.approved
    fail: |
      Three attempts did not pass. The last failed
      {{- ' the review' if phases.review.ok else ' the limits on files' if phases.scope.output.outside else ' the check' -}}
      . Nothing was published. See: mewcode flow diff {{ run.id }}
      {{ (phases.install.error or phases.verify.error or phases.lint.error).message }}
  - id: publish
    publish:
      pull_request:
        key: "{{ inputs.key }}"
        title: "{{ inputs.title }}"
        base: "{{ inputs.base }}"
        body: |
          {{ (phases.earlier.output.summaries + [phases.edit.text[:4000]]) | join('\n\n') }}

          ### Verification

          This passes with the whole change:

              {{ phases.verify.command | indent(4) }}
          {% if project.lint %}
          {{ 'The lint finds nothing new.' if phases.lint.ok else 'The lint could not be run.' }}
          {% endif %}
          ### A model's review

          {{ phases.review.output | findings('markdown') }}
  - id: report
    stop: >-
      {% if phases.publish.output.action == 'skipped' %}Left to you: nothing was published.
      {{ phases.publish.output.reason }} See: mewcode flow diff {{ run.id }}
      {%- else %}{{ inputs.title }}: {{ phases.publish.output.url or phases.publish.output.branch }}{% endif %}

finally:
  # A failure that cost nothing, such as an outage or a red baseline, is not held against the items.
  - id: keep
    if: phases.attempts.status != 'skipped' and (run.status == 'succeeded' or budget.spent.tokens)
    remember:
      memory: >-
        {{ phases.survey | settled(not run.error,
          ('Proposed: ' if phases.publish.output.branch else 'Failed: ' if run.error else 'No change: ')
            ~ (phases.edit.text or run.error.message),
          branch=phases.publish.output.branch or phases.survey.memory.branch,
          unmerged=phases.earlier.output.summaries + ([phases.edit.text[:4000]] if phases.publish.output.branch else [])) }}
outputs:
  url: "{{ phases.publish.output.url }}"
  branch: "{{ phases.publish.output.branch }}"
  summary: "{{ phases.review.output.summary }}"
  passed: "{{ phases.green.status != 'skipped' or phases.review.output.approved or false }}"
  attempts: "{{ phases.attempts.iterations or (1 if phases.edit.error else 0) }}"
