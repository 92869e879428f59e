name: triage-todos
description: Rank the TODO comments, in one issue.
workflow: triage-todos
cron: "30 5 * * *"
missed: run_once
overlap: skip
