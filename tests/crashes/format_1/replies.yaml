price: {input: 3, output: 15}
replies:
  - {phase: comment, turns: [Counted.]}
  - when: round 2
    turns:
      - calls: [{WriteFile: {file_path: draft.txt, content: draft}}]
      - calls: [{Bash: {command: 'echo bash >> ../marks; kill -9 "$(cat ../pid)"'}}]
      - Recovered.
  - turns: [Nothing to do.]
