name: prompt
description: Carry out one prompt unattended, such as a task on a schedule.
inputs:
  prompt: {type: string, description: What to ask or do}
  tools: {type: list, default: null, description: The tools to offer; all by default}
budget: {usd: 5, tokens: 10M}
phases:
  - id: answer
    agent: "{{ inputs.prompt }}"
    tools: "{{ inputs.tools }}"
outputs:
  text: "{{ phases.answer.text }}"
