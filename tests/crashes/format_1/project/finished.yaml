phases:
  - id: count
    run: echo finished >> ../marks; seq 3000 | tee numbers.txt
  - id: comment
    agent: Say something.
outputs:
  last: "{{ phases.count.text.splitlines()[-1] }}"
  said: "{{ phases.comment.text }}"
