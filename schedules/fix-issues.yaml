name: fix-issues
description: Turn labelled issues into draft pull requests.
workflow: fix-issues
cron: "*/10 * * * *"
daily_budget: {usd: 20, tokens: 40M}
missed: run_once
overlap: skip
# Three hours of polls, since a short outage or a few hard tasks should not stop the rest.
pause_after_failures: 18
