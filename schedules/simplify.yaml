name: simplify
description: Simplify recently changed code, in a draft pull request.
workflow: simplify
cron: "45 4 * * *"
missed: run_once
overlap: skip
