workflow: ../chat.yaml
git: false
cases:
  - name: answers each message, then waits for the next
    answers: {chat/1/message: Write a greeting., chat/2/message: Now in French.}
    replies:
      - {when: Write a greeting., turns: [Hello.]}
      - {when: Now in French., turns: [Bonjour.]}
    expect:
      status: waiting
      phases: {chat/1/reply: succeeded, chat/2/reply: succeeded, chat/3/message: waiting}

  - name: goes on after a reply that failed
    answers: {chat/1/message: Hello.}
    stubs: [{phase: reply, error: The provider is down.}]
    expect:
      status: waiting
      phases: {chat/1/reply: failed, chat/2/message: waiting}

  - name: offers only the tools that were asked for
    inputs: {tools: [ReadFile]}
    permission_mode: acceptEdits
    answers: {chat/1/message: Write a greeting.}
    replies:
      - turns:
          - calls: [{WriteFile: {file_path: hello.txt, content: Hello}}]
          - I cannot write.
    expect: {status: waiting, files: {hello.txt: null}}
