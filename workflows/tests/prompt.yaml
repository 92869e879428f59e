workflow: ../prompt.yaml
inputs: {prompt: Write a greeting.}
cases:
  - name: prints the answer
    git: false
    replies: [{when: Write a greeting., turns: [Hello.]}]
    expect: {stdout: "Hello.\n", outputs: {text: Hello.}}

  - name: offers only the tools that were asked for
    inputs: {tools: [ReadFile]}
    permission_mode: acceptEdits
    replies:
      - turns:
          - calls: [{WriteFile: {file_path: hello.txt, content: Hello}}]
          - I cannot write.
    expect: {files: {hello.txt: null}}
