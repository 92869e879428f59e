# MewCode's own settings, for running it on this repository.
permissions:
  allow: ["Bash(make test)", "Bash(make lint)", "Bash(.venv/bin/pytest *)"]
