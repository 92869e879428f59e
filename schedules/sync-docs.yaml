name: sync-docs
description: Correct the documentation that recent commits made wrong, in a draft pull request.
workflow: sync-docs
cron: "15 3 * * *"
missed: run_once
overlap: skip
