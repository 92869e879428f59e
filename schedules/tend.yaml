name: tend
description: Answer reviews, failed checks and conflicts on MewCode's pull requests.
workflow: tend
cron: "5-55/10 * * * *"
daily_budget: {usd: 20, tokens: 40M}
missed: run_once
overlap: skip
# Three hours of polls, since a short outage or a few hard tasks should not stop the rest.
pause_after_failures: 18
