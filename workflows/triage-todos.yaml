name: triage-todos
description: Rank the TODO comments that deserve attention, in one issue.
inputs:
  markers: {type: string, default: TODO|FIXME|XXX|HACK, description: An extended regular expression for whole words}
  max_items: {type: integer, default: 15, min: 1, description: The most comments that the issue lists}
  issue: {type: boolean, default: true, description: Keep the list in a GitHub issue if there is a remote}
  network: {type: boolean, default: false, description: Let the agents' commands use the network in the sandbox}
  from: {type: string, default: null, description: The branch or commit to start at. By default the remote's default branch}
  key: {type: string, default: triage-todos, description: Names the issue}
budget: {usd: 1, tokens: 2M}
workspace: {fetch: "{{ inputs.issue }}", from: "{{ inputs.from or (null if inputs.issue else 'HEAD') }}"}
defaults: {network: "{{ inputs.network }}"}
phases:
  - {id: survey, survey: comments, markers: "{{ inputs.markers }}"}
  - id: idle
    set:
      why: >-
        {% if not phases.survey.items and not state.listed -%}
        Nothing to do: there are no TODO comments.
        {%- elif phases.survey.mark == state.done -%}
        Nothing to do: the TODO comments have not changed.
        {%- elif (state.failed or []) | select('eq', phases.survey.mark) | length >= 2 -%}
        Nothing to do: two nights failed on these TODO comments, so they are left to you until they change.
        {%- endif %}
  - id: nothing
    if: phases.idle.output.why
    stop: "{{ phases.idle.output.why }}"

  - id: attempts
    if: phases.survey.items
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

            There are {{ phases.survey.items | length }}; at most 400 are shown.
            <comments>
            {% for line in phases.survey.items[:400] %}{{ line[:300] }}
            {% endfor %}</comments>
            {% if previous %}
            Your last answer was refused. Correct it.
            {{ previous.triage.output }}
            {{ previous.verify.output.wrong or previous.review.output | findings }}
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
          set:
            wrong: >-
              {% for todo in phases.triage.output.todos
                 if ('\n' ~ todo.file ~ ':' ~ todo.line | int ~ ':') not in '\n' ~ phases.survey.items | join('\n') -%}
              There is no such comment at {{ todo.file }}:{{ todo.line }}. {% endfor %}
        - id: review
          if: not phases.verify.output.wrong
          diff: none
          review: |
            This triage of TODO comments is about to be filed as an issue. Read the code at each place.
            Report as high: a claim that the code does not bear out, a comment called obsolete whose work
            is still undone, and any quoted secret. A mere difference of opinion on priority is low.
            {{ phases.triage.output.todos }}

  - id: issue
    set:
      body: |
        {{ phases.survey.items | length }} marked line(s) were found.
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
      done: "{{ phases.survey.mark }}"
      listed: "{{ (phases.triage.output.todos or []) | length }}"
  - id: result
    stop: "{{ phases.issue.output.body }}"
finally:
  - id: failed
    if: run.status != 'succeeded' and budget.spent.tokens
    remember:
      failed: "{{ ((state.failed or []) + [phases.survey.mark])[-10:] }}"
outputs:
  url: "{{ phases.publish.output.url }}"
  report: "{{ phases.issue.output.body }}"
print: |
  {% if phases.issue.ok %}{{ phases.issue.output.body | trim }}
  {%- elif run.status == 'succeeded' %}{{ phases.idle.output.why }}{% endif %}
