inputs:
  round: {type: integer}
phases:
  - id: prepare
    run: echo "prepare $ROUND" >> ../marks; touch "round-$ROUND.txt"
    env: {ROUND: "{{ inputs.round }}"}
  - id: work
    execute: Do round {{ inputs.round }}.
    permissions: {mode: bypass}
