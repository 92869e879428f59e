name: update-deps
description: Update a few outdated dependencies, in a draft pull request.
workflow: update-deps
cron: "45 1 * * *"
missed: run_once
overlap: skip
