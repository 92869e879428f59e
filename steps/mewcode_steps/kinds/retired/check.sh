# Runs the verifying command, and keeps what it writes out of the change.
# Where the dependencies are what changes, it installs them first, and what that writes belongs to the change.
. "$MEWCODE_WORKFLOW_DIR/common.sh"

if [ "$SURVEY" = dependencies ]; then
  . "$MEWCODE_WORKFLOW_DIR/dependencies.sh"
  install_dependencies
fi
use_project_environment

# A path a line, sorted. A line break in a name travels as \1.
paths() { git ls-files -z "$@" | tr '\n\0' '\1\n' | sorted; }
untracked() { paths --others --exclude-standard; }
sorted() { LC_ALL=C sort -u; }
compare() { LC_ALL=C comm "$@"; }
each() {
  local path
  while IFS= read -r path; do
    if [ -n "$path" ]; then "$@" -- "${path//$'\1'/$'\n'}"; fi
  done
}

# Standard input names what the baseline left, which the agent's own runs of the check leave too.
# A lock file that the install made is not among it.
litter=$(sorted)
if [ "$SURVEY" = dependencies ]; then litter=$(matching -Ev "$GENERATED" <<<"$litter"); fi
compare -12 <(untracked) <(printf '%s\n' "$litter") | each rm -rf
present=$(untracked)
edited=$(paths --modified)

set +e
(set -e; eval "$CHECK")
status=$?
set -e

compare -23 <(paths --modified) <(printf '%s\n' "$edited") | each git checkout-index --force
# The baseline's new files stay for now: that is how the workflow learns their names.
if [ "$STAGE" = verify ]; then compare -23 <(untracked) <(printf '%s\n' "$present") | each rm -rf; fi
exit "$status"
