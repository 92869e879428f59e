name: triage-todos
description: Rank the TODO comments that deserve attention, in one issue.
inputs:
  markers: {type: string, default: TODO|FIXME|XXX|HACK, description: An extended regular expression for whole words}
  max_items: {type: integer, default: 15, description: The most comments that the issue lists}
  issue: {type: boolean, default: true, description: Keep the list in a GitHub issue if there is a remote}
  network: {type: boolean, default: false, description: Let the verifying command use the network in the sandbox}
  from: {type: string, default: HEAD, description: The branch or commit to start at}
  key: {type: string, default: triage-todos, description: Names the issue}
budget: {usd: 1, tokens: 2M}
workspace: {mode: worktree, from: "{{ inputs.from }}"}
phases:
  # The first line is a fingerprint. It leaves out line numbers, so that code which only moved buys no night.
  - id: survey
    run: |
      todos() {
        git -c core.quotePath=false -c grep.lineNumber=false -c grep.column=false grep --no-color -IwE "$@" \
          -e "$MARKERS" -- . ':!*.lock' ':!*.min.js' ':!vendor' ':!third_party' || [ $? = 1 ]
      }
      todos | git hash-object --stdin
      todos -n
    env: {MARKERS: "{{ inputs.markers }}"}
  - id: found
    set:
      fingerprint: "{{ phases.survey.text.splitlines()[0] }}"
      lines: "{{ phases.survey.text.split('\n')[1:] }}"
  - id: idle
    set:
      why: >-
        {% if not phases.found.output.lines and not state.listed -%}
        Nothing to do: there are no TODO comments.
        {%- elif phases.found.output.fingerprint == state.done -%}
        Nothing to do: the TODO comments have not changed.
        {%- elif (state.failed or []) | select('eq', phases.found.output.fingerprint) | length >= 2 -%}
        Nothing to do: two nights failed on these TODO comments, so they are left to you until they change.
        {%- endif %}
  - id: nothing
    if: phases.idle.output.why
    stop: "{{ phases.idle.output.why }}"

  - id: attempts
    if: phases.found.output.lines
    loop:
      until: phases.review.output.approved
      max: 2
      phases:
        - id: triage
          plan: |
            Triage these comments for a maintainer who has ten minutes. Read the code around each promising one.
            Choose at most {{ inputs.max_items }}, and fewer if fewer deserve it. Leave out mere mentions of the
            word, test data and other people's code. Copy each `file` and `line` exactly from the list.
            - high: a bug, a security risk or a loss of data that can happen today;
            - medium: missing behaviour, or debt that has a concrete cost;
            - obsolete: the work is done or no longer applies, so the comment can go.
            As `next_step`, say in a sentence or two what the code shows and what to do about it.

            There are {{ phases.found.output.lines | length }}; at most 400 are shown.
            <comments>
            {% for line in phases.found.output.lines[:400] %}{{ line[:300] }}
            {% endfor %}</comments>
            {% if previous %}
            Your last answer was refused. Correct it.
            {{ previous.triage.output }}
            {{ previous.review.output | findings if previous.verify.ok else previous.verify.text }}
            {% endif %}
          output:
            type: object
            required: [todos]
            properties:
              todos:
                type: array
                items:
                  type: object
                  required: [file, line, priority, next_step]
                  properties:
                    file: {type: string, pattern: '^[^\n]+$'}
                    line: {type: integer, minimum: 1}
                    priority: {enum: [high, medium, obsolete]}
                    next_step: {type: string}
        - id: verify
          run: |
            wrong=
            while read -r line file; do
              [ -n "$line" ] || continue
              text=$(git cat-file blob "HEAD:./$file" 2>/dev/null | LC_ALL=C sed -n "${line}p") || text=
              LC_ALL=C grep -qwE -e "$MARKERS" <<<"$text" || { echo "There is no such comment at $file:$line"; wrong=1; }
            done
            [ -z "$wrong" ]
          env: {MARKERS: "{{ inputs.markers }}"}
          stdin: |
            {% for todo in phases.triage.output.todos %}{{ todo.line | int }} {{ todo.file }}
            {% endfor %}
          sandbox: true
          network: "{{ inputs.network }}"
          allow_failure: true
        - id: review
          if: phases.verify.ok
          diff: none
          review: |
            This triage of TODO comments is about to be filed as an issue. Read the code at each place.
            Report as high: a claim that the code does not bear out, a comment called obsolete whose work
            is still undone, and any quoted secret. A mere difference of opinion on priority is low.
            {{ phases.triage.output.todos }}

  - id: issue
    set:
      body: |
        {{ phases.found.output.lines | length }} marked line(s) were found.
        {{- ' A model chose these, and each place was checked.' if phases.triage.output.todos else ' None needs attention.' }}
        {% for priority in ['high', 'medium', 'obsolete'] -%}
        {% for todo in (phases.triage.output.todos or [])[:inputs.max_items] | selectattr('priority', 'eq', priority) -%}
        {% if loop.first %}
        ### {{ priority | capitalize }}

        {% endif %}- [ ] `{{ todo.file | replace('`', '') }}:{{ todo.line }}` {{ todo.next_step.split() | join(' ') }}
        {% endfor %}{% endfor %}
  - id: remote
    run: git remote
  # An empty list is worth publishing only to replace one that was not.
  - id: publish
    if: inputs.issue and phases.remote.text and (phases.triage.output.todos or state.listed)
    publish:
      issue:
        key: "{{ inputs.key }}"
        title: TODO comments that deserve attention
        body: "{{ phases.issue.output.body }}"
  - id: done
    remember:
      done: "{{ phases.found.output.fingerprint }}"
      listed: "{{ (phases.triage.output.todos or []) | length }}"
  - id: result
    stop: "{{ phases.issue.output.body }}"
finally:
  - id: failed
    if: run.status != 'succeeded' and budget.spent.tokens
    remember:
      failed: "{{ ((state.failed or []) + [phases.found.output.fingerprint])[-10:] }}"
outputs:
  url: "{{ phases.publish.output.url }}"
  report: "{{ phases.issue.output.body }}"
print: |
  {% if phases.issue.ok %}{{ phases.issue.output.body | trim }}
  {%- elif run.status == 'succeeded' %}{{ phases.idle.output.why }}{% endif %}
