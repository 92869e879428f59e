# Sourced by the other scripts, which run on Bash 3.2 and BSD tools too.
set -e -o pipefail

DOCS='\.(md|mdx|markdown|rst|adoc)$|(^|/)(docs?|documentation|man)/|(^|/)README[^/]*$'
TESTS='(^|/)(tests?|specs?|__tests__|testdata|fixtures)/|(^|/)(test_[^/]*|conftest\.py|tests?\.[a-z]+)$|[._-](test|spec)\.[a-z]+$|Tests?\.[a-z]+$'
SOURCES='\.(py|[cm]?js|jsx|ts|tsx|vue|svelte|go|rs|rb|java|kt|scala|swift|c|cc|cpp|h|hpp|cs|php|exs?|lua|sh)$'
GENERATED='(^|/)(vendor|third_party|node_modules|dist)/|\.min\.js$|\.lock$|-lock\.(json|yaml)$|(^|/)go\.sum$'

# To grep, no match is a failure.
matching() { grep "$@" || [ $? = 1 ]; }

# A scheduled run has no activated environment.
use_project_environment() {
  export PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" PYTHONDONTWRITEBYTECODE=1
  if [ -d .venv ]; then export VIRTUAL_ENV="$PWD/.venv"; fi
}

is_python_project() { [ -f pyproject.toml ] || [ -f setup.py ] || [ -f requirements.txt ]; }
