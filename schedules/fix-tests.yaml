name: fix-tests
description: Repair failing tests, in a draft pull request.
workflow: fix-tests
cron: "0 1 * * *"
inputs: {workspace: worktree, publish: true}
missed: run_once
overlap: skip
