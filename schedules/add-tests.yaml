name: add-tests
description: Test recently changed code, in a draft pull request.
workflow: add-tests
cron: "0 4 * * *"
missed: run_once
overlap: skip
