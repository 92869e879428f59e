phases:
  - {id: before, run: echo before >> ../marks}
  - {id: gate, ask: Ship it?, choices: [ship, hold]}
  - {id: after, run: echo after >> ../marks}
outputs:
  answer: "{{ phases.gate.text }}"
