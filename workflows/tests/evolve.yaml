workflow: ../evolve.yaml
cases:
  - name: it refuses unless self-evolution is allowed
    expect:
      error: {phase: read, kind: configuration}
      phases: {classify: skipped, archive: skipped}

  - name: without a pattern or a candidate nothing is forked
    stubs:
      - &read {phase: read, result: {text: Read 3 traces., output: {traces: 3}}}
      - &success {phase: success}
      - &no_pattern {phase: classify, result: {output: {patterns: []}}}
      - &no_candidate {phase: choose, result: {output: {candidates: []}}}
      - &archive {phase: archive, result: {text: Archived., output: {written: [], kept: [], rolled_back: []}}}
    expect:
      stdout: "Read 3 traces.\nArchived.\n"
      outputs: {traces: 3, kept: []}

  - name: a candidate is decided after a fork without it and a fork with it
    stubs:
      - *read
      - *success
      - &pattern {phase: classify, result: {output: {patterns: [{name: wrong-file}]}}}
      - &write {phase: write, given: {arguments: {pattern: {name: wrong-file}}}}
      - &candidate {phase: choose, result: {output: {candidates: [{skill: auto-wrong-file, runs: [job-1]}]}}}
      - &without {phase: without, given: {arguments: {run: job-1, skill: auto-wrong-file, with_skill: false}}}
      - &with {phase: with_skill, given: {arguments: {run: job-1, skill: auto-wrong-file, with_skill: true}}}
      - &decide {phase: decide, result: {text: It is kept.}}
      - *archive
    expect:
      stdout: {contains: It is kept.}

  - name: a fault in the success path fails the cycle only after the failure path is done
    stubs:
      - *read
      - {phase: success, error: {kind: provider, message: The provider is down.}}
      - *pattern
      - *write
      - *candidate
      - *without
      - *with
      - *decide
      - *archive
    expect:
      error: {phase: success_failed}
      phases: {decide: succeeded, archive: succeeded}

  - name: the success path cannot use up the budget of the failure path
    stubs: [*read, {phase: success, out_of_budget: success}, *no_pattern, *no_candidate, *archive]
    expect:
      error: {phase: success_failed}
      phases: {choose: succeeded}

  - name: a fault in the failure path leaves the success path done, and is archived
    stubs: [*read, *success, {phase: classify, error: {kind: provider, message: The provider is down.}}, *archive]
    expect:
      error: {phase: classify}
      phases: {success: succeeded, archive: succeeded}
