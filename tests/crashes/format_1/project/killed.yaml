budget: {usd: 5}
phases:
  - id: large
    run: echo large >> ../marks; seq 5000
  - id: rounds
    loop:
      max: 3
      keep_if: iteration != 2
      phases:
        - id: child
          call: ./child.yaml
          with: {round: "{{ iteration }}"}
outputs:
  lines: "{{ phases.large.text.splitlines() | length }}"
  said: "{{ phases.rounds.results | map(attribute='child.text') }}"
  changed: "{{ run.changed }}"
