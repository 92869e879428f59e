name: nightly-change
description: What the nightly jobs share. Look for work, change, verify, review, and publish.
inputs:
  key: {type: string, description: Names the pull request and its branch}
  title: {type: string, description: Of the pull request}
  survey: {choices: [commit, code, sources, dependencies], description: What survey.sh lists as tonight's work}
  batch: {type: integer, default: 40, description: The most items to take on}
  task: {type: string, description: What the agent is to do with them}
  faults: {type: string, description: What the reviewer must reject}
  may_change: {choices: [anything, docs, tests, no_tests], default: anything}
  repair: {type: boolean, default: false, description: The check is expected to fail at first}
  check: {type: string, default: ""}
  install: {type: string, default: ""}
  outdated: {type: string, default: ""}
  network: {type: boolean, default: false}
  base: {type: string, default: null}
  memory: {type: object, default: {}, description: The last night's output of that name}
phases:
  - id: start
    run: bash "$MEWCODE_WORKFLOW_DIR/start.sh"
    env: {SEEN: "{{ inputs.memory.get('seen') }}"}
    output: true
  - id: survey
    run: bash "$MEWCODE_WORKFLOW_DIR/survey.sh"
    env:
      SURVEY: "{{ inputs.survey }}"
      SINCE: "{{ phases.start.output.since }}"
      INSTALL: "{{ inputs.install }}"
      OUTDATED: "{{ inputs.outdated }}"
    sandbox: true
    network: "{{ inputs.network }}"
    timeout: 30m
  - id: tonight
    set:
      items: >-
        {{ (phases.survey.text.splitlines() | reject('in', inputs.memory.get('done', []))
            | reject('in', inputs.memory.get('given_up', [])))[:inputs.batch] }}
      given_up: "{{ phases.survey.text.splitlines() | select('in', inputs.memory.get('given_up', [])) }}"
      check: "{{ inputs.check | trim or phases.start.output.check }}"
  - id: idle
    if: not phases.tonight.output.items
    stop: >-
      {% if phases.tonight.output.given_up %}Left to you:
      {{ 'the failing tests at ' if inputs.repair else '' }}{{ phases.tonight.output.given_up[:5] | join(', ') }},
      after two failed nights.
      {%- else %}Nothing to do: there is no new work since the last night.{% endif %}
  - id: no_check
    if: not phases.tonight.output.check
    fail: No test command was found, so no change could be verified. Give one with -i check=COMMAND.

  # Publishing replaces what the pull request holds, so tonight's work starts from that.
  - id: carry
    run: bash "$MEWCODE_WORKFLOW_DIR/carry.sh"
    env:
      BRANCH: "{{ inputs.memory.get('branch') or 'mewcode/' ~ inputs.key }}"
      BASE: "{{ inputs.base or '' }}"
    timeout: 5m
  - id: earlier
    set:
      summaries: "{{ inputs.memory.get('unmerged', []) if phases.carry.text else [] }}"
  - id: backlog
    if: phases.earlier.output.summaries | length >= 3
    stop: "Left to you: three nights of work wait on {{ phases.carry.text }}. Merge or delete that branch."

  - id: baseline
    run: &check exec 2>&1; bash "$MEWCODE_WORKFLOW_DIR/check.sh"
    stdin: ""
    env:
      STAGE: baseline
      CHECK: "{{ phases.tonight.output.check }}"
      SURVEY: "{{ inputs.survey }}"
      INSTALL: "{{ inputs.install }}"
    sandbox: true
    network: "{{ inputs.network }}"
    timeout: 30m
    allow_failure: true
  - id: green
    if: inputs.repair and phases.baseline.ok
    stop: >-
      Nothing to do: the tests pass
      {%- if phases.carry.text %} with the fix that waits on {{ phases.carry.text }}{% endif %}.
  - id: already_red
    if: not phases.baseline.ok and (not inputs.repair or phases.baseline.exit_code in [126, 127, null])
    fail: |
      `{{ phases.tonight.output.check }}` {{ 'could not be run to its end' if inputs.repair else 'already fails' }} before tonight's work
      {%- if phases.carry.text %}, with the unmerged changes of {{ phases.carry.text }}{% endif %}. Nothing was tried.
      {{ phases.baseline.error.message }}

  # A permission rule names one plain command. Anything else is quoted whole for `bash -c`,
  # so that the rule allows this command and none of its pieces or variations.
  - id: agent_check
    set:
      command: >-
        {% set command = phases.tonight.output.check -%}
        {% if not command | reject('in',
          ' _-./:=,+@abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789') %}{{ command }}
        {%- else %}bash -c '{{ command | replace("'", "'\\''") }}'{% endif %}

  - id: attempts
    loop:
      until: phases.review.output.approved or (iteration == 1 and not phases.edit.changed) or iteration == 3
      max: 3
      phases:
        - id: edit
          permissions:
            allow: >-
              {{ ['Bash(' ~ phases.agent_check.output.command | replace('*', '\\*') ~ ')']
                 if phases.agent_check.output.command | length <= 2000 else [] }}
          execute: |
            {{ inputs.task }}
            <items>
            {{ phases.tonight.output.items | join('\n') }}
            </items>
            {% if inputs.survey in ['code', 'sources'] %}
            Each item is a file, with the id of its content. To see what changed in one:
            git diff {{ phases.start.output.since }} HEAD -- FILE
            {% elif inputs.repair %}
            The end of the failing output:
            <output>
            {{ phases.baseline.text[-12000:] }}
            </output>
            {% endif %}
            Nobody is there to ask. Your change becomes a pull request that a busy maintainer should be able to
            judge in five minutes: keep to one purpose and to about 150 changed lines, lock files aside. Follow
            the project's conventions. Do not reformat or fix other things on the way, edit CI settings, leave
            scratch files, or commit. If nothing is clearly worth that person's time, change nothing and say why.

            Afterwards this check must pass. You may run it, exactly so: {{ phases.agent_check.output.command }}
            Your final reply goes into the pull request: in a few sentences, what you changed and why.
            {% if phases.carry.text %}
            The uncommitted changes that you find are earlier work that awaits review. Keep them.
            {% endif %}{% if inputs.memory.get('notes') %}
            Earlier nights follow. Do not repeat what failed, or redo what was proposed: it may have been declined.
            {% for note in inputs.memory.notes %}- {{ note }}
            {% endfor %}{% endif %}{% if previous %}
            This is attempt {{ iteration }} of 3, and your edits are still in place. Repair them, or undo the part
            that cannot work, and describe the whole change again. You reported: {{ previous.edit.text }}
            {% if not previous.scope.ok %}
            {{ previous.scope.text }}
            {% elif not previous.verify.ok %}
            The check then failed. The end of its output:
            <output>
            {{ (previous.verify.text or previous.verify.error.message)[-12000:] }}
            </output>
            {% else %}
            The check passed, but the review did not approve:
            {{ previous.review.output | findings }}
            {% endif %}{% endif %}
        - id: scope
          if: iteration > 1 or phases.edit.changed
          run: bash "$MEWCODE_WORKFLOW_DIR/scope.sh"
          env: {MAY_CHANGE: "{{ inputs.may_change }}"}
          stdin: >-
            {{ run.changed | reject('in', phases.carry.changed + phases.survey.changed + phases.baseline.changed)
               | join('\n') }}
          allow_failure: true
        - id: verify
          if: phases.scope.ok
          run: *check
          stdin: "{{ phases.baseline.changed | reject('in', phases.carry.changed) | join('\\n') }}"
          env:
            STAGE: verify
            CHECK: "{{ phases.tonight.output.check }}"
            SURVEY: "{{ inputs.survey }}"
            INSTALL: "{{ inputs.install }}"
          sandbox: true
          network: "{{ inputs.network }}"
          timeout: 30m
          allow_failure: true
        - id: review
          if: phases.verify.ok
          review: |
            An unattended job made this change, to be proposed as "{{ inputs.title }}".
            `{{ phases.tonight.output.check }}` passes with it. Would a careful maintainer merge it as it is?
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

  - id: exhausted
    if: not phases.review.output.approved and phases.attempts.iterations > 1
    fail: >-
      Three attempts did not pass. The last failed
      {{ 'the review' if phases.verify.ok else 'the check' if phases.scope.ok else 'the limits on files' }}.
      Nothing was published. See: mewcode flow diff {{ run.id }}
  - id: unfixed
    if: inputs.repair and not phases.review.output.approved
    fail: "The tests fail, and the agent found no fix: {{ phases.edit.text }}"
  - id: declined
    if: not phases.review.output.approved
    stop: "Nothing to do: no change was worth proposing. {{ phases.edit.text }}"
  - id: publish
    publish:
      pull_request:
        key: "{{ inputs.key }}"
        title: "{{ inputs.title }}"
        base: "{{ inputs.base }}"
        draft: true
        body: |
          {% for summary in phases.earlier.output.summaries %}{{ summary }}

          {% endfor %}{{ phases.edit.text[:4000] }}

          ### Verification

          This passes with the whole change:

              {{ phases.tonight.output.check | indent(4) }}

          ### A model's review

          {{ phases.review.output | findings('markdown') }}
  - id: report
    stop: >-
      {% if phases.publish.output.action == 'skipped' %}Left to you: nothing was published.
      {{ phases.publish.output.reason }} See: mewcode flow diff {{ run.id }}
      {%- else %}{{ inputs.title }}: {{ phases.publish.output.url or phases.publish.output.branch }}{% endif %}

finally:
  # A failure that cost nothing, such as an outage or a red baseline, is not held against the items.
  - id: night
    if: phases.agent_check.ok and (run.status == 'succeeded' or budget.spent.tokens)
    set:
      done: "{{ phases.tonight.output.items if run.status == 'succeeded' else [] }}"
      failed: "{{ [] if run.status == 'succeeded' else phases.tonight.output.items }}"
      note: >-
        {{ 'Proposed' if phases.publish.output.branch else 'No change' if run.status == 'succeeded' else 'Failed' }}:
        {{ (phases.edit.text or run.error.message or '')[:2000].split() | join(' ') | truncate(300) }}
  - id: memory
    if: phases.night.ok
    set:
      seen: "{{ phases.start.output.head if phases.night.output.done else inputs.memory.get('seen') }}"
      done: "{{ (inputs.memory.get('done', []) + phases.night.output.done)[-500:] }}"
      failed: "{{ (inputs.memory.get('failed', []) + phases.night.output.failed)[-500:] }}"
      given_up: >-
        {{ (inputs.memory.get('given_up', [])
            + phases.night.output.failed | select('in', inputs.memory.get('failed', [])))[-500:] }}
      notes: "{{ (inputs.memory.get('notes', []) + [phases.night.output.note])[-10:] }}"
      branch: "{{ phases.publish.output.branch or inputs.memory.get('branch') }}"
      unmerged: "{{ phases.earlier.output.summaries + ([phases.edit.text[:4000]] if phases.publish.output.branch else []) }}"
outputs:
  url: "{{ phases.publish.output.url }}"
  branch: "{{ phases.publish.output.branch }}"
  summary: "{{ phases.review.output.summary }}"
  passed: "{{ phases.green.status != 'skipped' or phases.review.output.approved or false }}"
  attempts: "{{ phases.attempts.iterations or 0 }}"
  memory: "{{ phases.memory.output }}"
