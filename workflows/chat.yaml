name: chat
description: Talk with the agent. This is what `mewcode` and `mewcode -p` run.
inputs:
  tools: {type: list, default: null, description: The tools to offer; all by default}
phases:
  - id: chat
    loop:
      max: unlimited
      stall: 0
      phases:
        - id: message
          ask: What next?
        - id: reply
          agent: "{{ phases.message.text }}"
          attachments: "{{ phases.message.attachments }}"
          tools: "{{ inputs.tools }}"
          conversation: main
          max_turns: 500
          # Esc, or a provider's error, ends the reply and not the chat.
          allow_failure: true
