# Prints as JSON where tonight starts: the commit, the last one seen, and the project's test command.
. "$MEWCODE_WORKFLOW_DIR/common.sh"

head=$(git rev-parse --verify HEAD)
since=$(git merge-base "${SEEN:-none}" HEAD 2>/dev/null || git rev-parse --quiet --verify HEAD~20 ||
  git hash-object -t tree /dev/null)

if grep -qs '^test *:' Makefile; then check='make test'
elif grep -qs '"test" *:' package.json && ! grep -q 'no test specified' package.json; then check='npm test'
elif is_python_project || [ -f pytest.ini ]; then check='pytest -q'
elif [ -f Cargo.toml ]; then check='cargo test'
elif [ -f go.mod ]; then check='go test ./...'
else check=
fi
printf '{"head": "%s", "since": "%s", "check": "%s"}\n' "$head" "$since" "$check"
