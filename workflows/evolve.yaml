name: evolve
description: Write skills from this project's recent runs, and keep those that prove themselves.
budget: {usd: 5, tokens: 10M, time: 2h}
phases:
  - id: read
    evolve: read

  # First and with its own cap, so that neither path can use up the other's money or stop it.
  - id: success
    evolve: success
    budget: {usd: 1, tokens: 2M, time: 20m}
    allow_failure: true

  - id: classify
    evolve: classify
  - id: drafts
    for_each:
      items: phases.classify.output.patterns
      as: pattern
      phases:
        - id: write
          evolve: write
          with: {pattern: "{{ pattern }}"}

  - id: choose
    evolve: choose
  - id: evaluate
    for_each:
      items: phases.choose.output.candidates
      as: candidate
      phases:
        - id: forks
          for_each:
            items: candidate.runs
            as: source
            phases:
              - id: without
                evolve: fork
                with: {run: "{{ source }}", skill: "{{ candidate.skill }}", with_skill: false}
              - id: with_skill
                evolve: fork
                with: {run: "{{ source }}", skill: "{{ candidate.skill }}", with_skill: true}
        - id: decide
          evolve: decide
          with: {skill: "{{ candidate.skill }}", pairs: "{{ phases.forks.results }}"}

  - id: success_failed
    if: not phases.success.ok
    fail: "Learning from successes failed, and the next cycle tries again. {{ phases.success.error.message }}"
finally:
  - id: archive
    if: phases.read.ok
    evolve: archive
outputs:
  traces: "{{ phases.read.output.traces or 0 }}"
  written: "{{ phases.archive.output.written or [] }}"
  kept: "{{ phases.archive.output.kept or [] }}"
  rolled_back: "{{ phases.archive.output.rolled_back or [] }}"
print: |-
  {% for text in [phases.read.text, phases.success.text, phases.classify.text] if text %}{{ text }}
  {% endfor %}{% for each in phases.drafts.results or [] if each.write.text %}{{ each.write.text }}
  {% endfor %}{% if phases.choose.text %}{{ phases.choose.text }}
  {% endif %}{% for each in phases.evaluate.results or [] if each.decide.text %}{{ each.decide.text }}
  {% endfor %}{% if phases.archive.text %}{{ phases.archive.text }}
  {% endif %}
