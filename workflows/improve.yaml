name: improve
description: Spend a budget on a goal, keeping only changes that pass a check and score better.
inputs:
  goal: {type: string, description: What to make better}
  check: {type: string, description: "A shell command that must pass, such as your tests"}
  score: {type: string, description: A shell command whose last line of output has one number}
  direction: {choices: [higher, lower], default: higher, description: Which scores are better}
  min_gain: {type: number, default: 0, description: The least gain over the best score that is worth keeping}
  max_attempts: {type: integer, default: null, description: Stop after this many even with budget left}
  network: {type: boolean, default: false, description: Let your commands use the network in the sandbox}
  workspace:
    choices: [in_place, worktree]
    default: in_place
    description: Edit your files, or work on a branch in a git worktree
budget: {usd: 5, tokens: 10M}
workspace: "{{ inputs.workspace }}"
phases:
  - id: empty_input
    if: not (inputs.goal | trim and inputs.check | trim and inputs.score | trim)
    fail: The goal, check and score must not be empty. Give them with -i goal=TEXT -i check=COMMAND -i score=COMMAND.
  - id: bad_limit
    if: inputs.min_gain < 0 or inputs.max_attempts < 1
    fail: min_gain must be 0 or more, whatever the direction, and max_attempts must be 1 or more.

  - id: baseline_check
    run: |
      exec 2>&1
      trap 'echo "The check must pass before anything is improved. Fix that, or give another with -i check=COMMAND."' ERR
      (eval "$CHECK")
    env: &check {CHECK: "{{ inputs.check }}"}
    sandbox: true
    network: "{{ inputs.network }}"
    timeout: 30m
  - id: baseline
    run: &score |
      trap 'echo "The score command must succeed and print one number on its last line." >&2' ERR
      eval "$SCORE" | LC_ALL=C awk '
        { gsub(/\r/, " ") }
        NF { last = $0 }
        END {
          for (i = split(last, words); i > 0; i--)
            if (words[i] ~ /^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?%?$/) { found++; score = words[i] }
          if (found != 1) { print "Its last line was: " substr(last, 1, 200) > "/dev/stderr"; exit 1 }
          printf "%.17g\n", score
        }'
    env: &score_env {SCORE: "{{ inputs.score }}"}
    output: {type: number}
    sandbox: true
    network: "{{ inputs.network }}"
    timeout: 30m

  # A permission rule names one plain command. Anything else is quoted whole for `bash -c`,
  # so that the rule allows this command and none of its pieces or variations.
  - id: agent_commands
    for_each:
      items: "[inputs.check | trim, inputs.score | trim]"
      phases:
        - id: exact
          set:
            command: >-
              {% if not item | reject('in',
                ' _-./:=,+@abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789') %}{{ item }}
              {%- else %}bash -c '{{ item | replace("'", "'\\''") }}'{% endif %}
        - id: rules
          set:
            allow: >-
              {{ ['Bash(' ~ phases.exact.output.command | replace('*', '\\*') ~ ')']
                 if phases.exact.output.command | length <= 2000 else [] }}

  - id: search
    loop:
      until: budget
      max: "{{ inputs.max_attempts }}"
      keep_if: phases.verdict.output.keep
      phases:
        - id: attempt
          permissions:
            allow: "{{ phases.agent_commands.results | map(attribute='rules.output.allow') | flatten }}"
          allow_failure: true
          execute: |
            Make one focused change toward this goal.
            <goal>
            {{ inputs.goal }}
            </goal>

            When you finish, a check and a score are run. Your change is kept only if the check passes and the
            score is {{ inputs.direction }} than the best so far
            {%- if inputs.min_gain %} by at least {{ inputs.min_gain }}{% endif %}. Otherwise it is undone.
            The score began at {{ phases.baseline.output }}. The best so far is {{ kept.score.output | default(phases.baseline.output) }}, and the files are in that state.

            You may run them with exactly these commands.
            Check: {{ phases.agent_commands.results[0].exact.output.command }}
            Score: {{ phases.agent_commands.results[1].exact.output.command }}

            The score only stands for the goal. Do not edit or get around the check, the score command or their
            data, weaken a test, special-case what is measured, or drop behaviour that the check happens to miss.
            If you see no honest gain, change nothing and say so. Do not commit.
            Begin your final reply with one sentence that says what you changed.
            {% if history %}
            This is attempt {{ iteration }}. Do not repeat what failed. The latest attempts:
            {% for past in history[-20:] %}{{ past.verdict.output.line }}
            {% endfor %}{% if previous.check.status == 'failed' %}
            The end of the last failed check's output:
            <output>
            {{ (previous.check.text or previous.check.error.message)[-4000:] }}
            </output>
            {% endif %}{% endif %}

        # An agent's own failure costs one attempt. Any other may be an outage, so the model is asked again,
        # and that call may not fail: the run then ends with the provider's error, and can be resumed.
        - id: model_answers
          if: >-
            not phases.attempt.ok and phases.attempt.error.kind not in
            ['max_turns', 'blocked', 'repetition', 'refusal', 'reply', 'context_overflow']
          agent: Reply with the word OK.
          tools: []

        # With no change, a better score could only be noise.
        - id: check
          if: phases.attempt.ok and phases.attempt.changed
          run: exec 2>&1; eval "$CHECK"
          env: *check
          sandbox: true
          network: "{{ inputs.network }}"
          timeout: 30m
          allow_failure: true
        - id: score
          if: phases.check.ok
          run: *score
          env: *score_env
          output: {type: number}
          sandbox: true
          network: "{{ inputs.network }}"
          timeout: 30m
          allow_failure: true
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
