name: improve
description: Spend a budget on a goal, keeping only changes that pass a check and score better.
inputs:
  goal: {type: string, min: 1, description: What to make better}
  check: {type: string, min: 1, description: "A shell command that must pass, such as your tests"}
  score: {type: string, min: 1, description: A shell command whose last line of output has one number}
  direction: {choices: [higher, lower], default: higher, description: Which scores are better}
  min_gain: {type: number, default: 0, min: 0, description: The least gain over the best score that is worth keeping}
  max_attempts: {type: integer, default: null, min: 1, description: Stop after this many even with budget left}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  workspace:
    choices: [in_place, worktree]
    default: in_place
    description: Edit your files, or work on a branch in a git worktree
budget: {usd: 5, tokens: 10M}
workspace: "{{ inputs.workspace }}"
x-check: &check {check: "{{ inputs.check }}", network: "{{ inputs.network }}"}
x-score: &score {check: "{{ inputs.score }}", network: "{{ inputs.network }}", output: number}
phases:
  - {id: baseline_check, <<: *check, allow_failure: [command]}
  - id: already_red
    if: not phases.baseline_check.ok
    fail: |
      {{ phases.baseline_check.error.message }}
      The check must pass before anything is improved. Fix that, or give another with -i check=COMMAND.
  - {id: baseline, <<: *score}

  - id: search
    loop:
      until: budget
      max: "{{ inputs.max_attempts }}"
      keep_if: phases.verdict.output.keep
      phases:
        - id: attempt
          checks: [check, score]
          # The agent's own failure costs one attempt. An outage ends the run, which can be resumed.
          allow_failure: [max_turns, blocked, repetition, refusal, reply, context_overflow]
          execute: |
            Make one focused change toward this goal.
            <goal>
            {{ inputs.goal }}
            </goal>

            When you finish, a check and a score are run. Your change is kept only if the check passes and the
            score is {{ inputs.direction }} than the best so far
            {%- if inputs.min_gain %} by at least {{ inputs.min_gain }}{% endif %}. Otherwise it is undone.
            The score began at {{ phases.baseline.output }}. The best so far is {{ kept.score.output | default(phases.baseline.output) }}, and the files are in that state.

            Check: {{ phases.baseline_check.command }}
            Score: {{ phases.baseline.command }}

            The score only stands for the goal. Do not edit or get around the check, the score command or their
            data, weaken a test, special-case what is measured, or drop behaviour that the check happens to miss.
            If you see no honest gain, change nothing and say so. Do not commit.
            Begin your final reply with one sentence that says what you changed.
            {% if history %}
            This is attempt {{ iteration }}. Do not repeat what failed. The latest attempts:
            {% for past in history[-20:] %}{{ past.verdict.output.line }}
            {% endfor %}{% if previous.check.status == 'failed' %}
            The last failed check's output:
            <output>
            {{ previous.check.error.message }}
            </output>
            {% endif %}{% endif %}
        - id: gave_up
          if: phases.attempt.gave_up
          fail: "The agent gave up: {{ phases.attempt.text }}"
        # With no change, a better score could only be noise.
        - {id: check, if: phases.attempt.ok and phases.attempt.changed, <<: *check, allow_failure: true}
        - {id: score, if: phases.check.ok, <<: *score, allow_failure: true}
        - id: gain
          if: phases.score.ok
          set:
            amount: >-
              {{ (phases.score.output - kept.score.output | default(phases.baseline.output))
                 * (1 if inputs.direction == 'higher' else -1) }}
            # In floating point, 0.3 - 0.2 is just under 0.1.
            needed: "{{ inputs.min_gain * 0.999999999 }}"
        - id: verdict
          set:
            keep: >-
              {{ phases.gain.output.amount > 0 and phases.gain.output.amount >= phases.gain.output.needed }}
            line: >-
              {{ iteration }}.
              {% if not phases.attempt.ok %}Undone, the agent failed ({{ phases.attempt.error.kind }})
              {%- elif not phases.attempt.changed %}No change
              {%- elif not phases.check.ok %}Undone, the check failed
              {%- elif not phases.score.ok %}Undone, the score command gave no number
              {%- elif phases.gain.output.amount <= 0 %}Undone, {{ phases.score.output }} is no better
              {%- elif phases.gain.output.amount < phases.gain.output.needed %}Undone, {{ phases.score.output }} gains too little
              {%- else %}Kept, score {{ phases.score.output }}{% endif %}:
              {{ (phases.attempt.text if phases.attempt.ok else phases.attempt.error.message)[:2000].split()
                 | join(' ') | truncate(400) }}

  - id: no_attempt_finished
    if: not phases.search.results | selectattr('attempt.ok')
    fail: "The agent finished no attempt. The last one ended with: {{ phases.attempt.error.message }}"
outputs:
  improved: "{{ phases.search.kept.score.output is not none }}"
  baseline: "{{ phases.baseline.output if phases.baseline.ok else null }}"
  best: "{{ phases.search.kept.score.output | default(phases.baseline.output if phases.baseline.ok else null) }}"
  attempts: "{{ phases.search.iterations or 0 }}"
  kept: "{{ phases.search.results | selectattr('kept') | map(attribute='verdict.output.line') }}"
  reason: "{{ phases.search.reason }}"
  changed: "{{ run.changed }}"
print: |-
  {% if phases.search.results %}{% if phases.search.kept -%}
  The score went from {{ phases.baseline.output }} to {{ phases.search.kept.score.output }}.
  {%- else %}Nothing improved on the score of {{ phases.baseline.output }}.
  {%- endif %} Kept {{ phases.search.results | selectattr('kept') | length }} of {{ phases.search.iterations }} attempt(s).

  {% for past in phases.search.results %}{{ past.verdict.output.line }}
  {% endfor %}{% endif %}
