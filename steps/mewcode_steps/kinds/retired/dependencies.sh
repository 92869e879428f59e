# Installs a project's dependencies inside the worktree, and lists those that are out of date.

install_dependencies() {
  for folder in .venv node_modules; do
    if [ -L "$folder" ]; then
      echo "$folder is a link, so installing would change the folder that it leads to. Remove it from git." >&2
      exit 1
    fi
  done
  # Also for a command of the user's own, so that its `pip` is not that of an active environment.
  if is_python_project && [ ! -d .venv ]; then python3 -m venv .venv; fi
  use_project_environment
  trap hide_installed EXIT
  if [ -n "$INSTALL" ]; then (eval "$INSTALL"); else install_detected; fi
}

# What was installed is no part of the change, whatever the project ignores.
hide_installed() {
  for folder in .venv node_modules *.egg-info src/*.egg-info; do
    if [ -d "$folder" ]; then echo '*' >"$folder/.gitignore"; fi
  done
}

install_detected() {
  for lock in yarn.lock pnpm-lock.yaml bun.lock poetry.lock pdm.lock Pipfile.lock uv.lock; do
    if [ -f "$lock" ]; then
      echo "Neither pip nor npm keeps $lock up to date. Give the command that does with -i install=COMMAND." >&2
      exit 1
    fi
  done
  if [ -f package-lock.json ] || [ -f npm-shrinkwrap.json ]; then npm install --no-audit --no-fund
  elif [ -f package.json ]; then npm install --no-audit --no-fund --no-package-lock
  fi
  is_python_project || return 0
  set --
  for file in requirements*.txt *-requirements.txt; do
    if [ -f "$file" ]; then set -- "$@" -r "$file"; fi
  done
  # pip passes over the extras that a project lacks.
  if [ -f setup.py ] || grep -qs '^\[project\]' pyproject.toml; then set -- "$@" -e '.[dev,test,tests]'; fi
  if [ -f constraints.txt ]; then set -- "$@" -c constraints.txt; fi
  if [ $# != 0 ]; then .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"; fi
}

list_outdated() {
  if [ -n "$OUTDATED" ]; then
    (eval "$OUTDATED")
  elif [ -f package.json ] || is_python_project; then
    if [ -f package.json ]; then outdated_in_npm; fi
    if is_python_project; then outdated_in_pip; fi
  else
    echo 'This is no pip or npm project. Give -i install=COMMAND and -i outdated=COMMAND.' >&2
    exit 1
  fi
}

outdated_in_npm() {
  # It exits with 1 both for a finding and for an error, which only its output tells apart.
  { npm outdated --json || true; } | node -e '
    const found = JSON.parse(require("fs").readFileSync(0, "utf8"));
    if (found.error && !found.error.latest) { console.error(found.error.summary); process.exit(1); }
    for (const [name, entries] of Object.entries(found)) {
      const { current, latest } = [].concat(entries)[0];
      if (current && current !== latest) console.log(`npm: ${name} ${current} -> ${latest}`);
    }'
}

# Only packages that the project names itself; the others follow from those.
outdated_in_pip() {
  .venv/bin/python -m pip list --outdated --exclude-editable --disable-pip-version-check --format=json |
    .venv/bin/python -I -c '
import glob, json, re, sys
def plain(name): return re.sub(r"[-_.]+", "-", name).lower()
files = glob.glob("*requirements*.txt") + glob.glob("requirements/*.txt") + glob.glob("constraints.txt")
files += glob.glob("pyproject.toml") + glob.glob("setup.py") + glob.glob("setup.cfg")
text = "\n".join(open(file, encoding="utf-8-sig", errors="replace").read() for file in files)
text = re.sub(r"(?ms)^\[build-system\].*?(?=^\[|\Z)", "", text)
named = {plain(name) for name in re.findall(r"([\w.-]+)(?:\[[^\]]*\])? *(?:[=~<]=|<)", text)}
for each in json.load(sys.stdin):
    if plain(each["name"]) in named:
        print("pip: {name} {version} -> {latest_version}".format(**each))'
}
