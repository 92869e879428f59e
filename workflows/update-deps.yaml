name: update-deps
description: Update a few outdated dependencies, in a draft pull request.
inputs:
  check: {type: string, default: "", description: A shell command that must pass. By default the project's tests}
  install: {type: string, default: "", description: Installs what the manifests name and refreshes the lock file. By default detected}
  outdated: {type: string, default: "", description: Prints a line for each outdated dependency. By default detected}
  max_updates: {type: integer, default: 3, min: 1, description: The most dependencies in one night}
  network: {type: boolean, default: true, description: Let your commands use the network in the sandbox}
  hosts: {type: list, default: [], description: "Limit that to these hosts, which the agent may then reach too"}
  from: {type: string, default: null, description: The branch or commit to start at. By default the remote's base branch}
  base: {type: string, default: null, description: The branch that the pull request is for}
  key: {type: string, default: update-deps, description: Names the pull request and its branch}
budget: {usd: 3, tokens: 6M}
workspace: {fetch: true, from: "{{ inputs.from }}", base: "{{ inputs.base }}"}
phases:
  - id: night
    call: nightly-change
    share_state: true
    with:
      title: Update dependencies
      survey: dependencies
      batch: "{{ inputs.max_updates }}"
      install: "{{ inputs.install }}"
      outdated: "{{ inputs.outdated }}"
      check: "{{ inputs.check }}"
      network: "{{ inputs.network }}"
      hosts: "{{ inputs.hosts }}"
      base: "{{ inputs.base }}"
      key: "{{ inputs.key }}"
      task: |
        Update each dependency below to the newer version, wherever the project's manifests name it. Keep their
        style: a pin stays a pin, and a range gets the new version as its lower bound. Add and remove no package.
        If a range allows the new version already, you need not edit it. Do not install anything or edit a
        generated lock file. When you finish, the workflow locks and installs the newest versions that the
        manifests allow, so until then the check runs on the old ones.
        Adapt the code only where a new version requires it. Keep a dependency below its new version, and say
        why, if a comment holds it back, it drops a platform that the project supports, or it needs a large migration.
        {% if inputs.hosts %}WebFetch can read release notes from: {{ inputs.hosts | join(', ') }}.
        {% endif %}In your reply, list each old and new version, and point out the major upgrades.
      faults: |-
        - a new direct dependency, a changed registry or download address, or a version limit simply removed;
        - a manifest and a lock file that disagree, or a pin raised against a comment that explains it;
        - code that still uses what the new version removed, or warnings silenced to make the check pass;
  - id: result
    stop: "{{ phases.night.text }}"
outputs:
  url: "{{ phases.night.output.url }}"
  branch: "{{ phases.night.output.branch }}"
  summary: "{{ phases.night.output.summary }}"
  changed: "{{ run.changed }}"
print: |
  {{ phases.night.text }}
