# Brings the unmerged changes of the job's branch into the worktree. Prints its name if there are any.
. "$MEWCODE_WORKFLOW_DIR/common.sh"
cd "$(git rev-parse --show-toplevel)"
export GIT_TERMINAL_PROMPT=0
git() { command git -c core.hooksPath=/dev/null "$@"; }

remote=$(git remote | matching -x origin)
remote=${remote:-$(git remote | sed -n 1p)}
if [ -z "$remote" ]; then
  tip=$(git rev-parse --quiet --verify "refs/heads/$BRANCH") || exit 0
elif listed=$(git ls-remote "$remote" "refs/heads/$BRANCH"); then
  [ -n "$listed" ] || exit 0
  tip=${listed%%[[:space:]]*}
  git cat-file -e "$tip" 2>/dev/null || git fetch --quiet --no-tags "$remote" "refs/heads/$BRANCH"
else
  echo "git cannot read $remote, so the job cannot tell what $BRANCH holds. Check the network and git's credentials." >&2
  exit 1
fi

if ! fork=$(git merge-base HEAD "$tip"); then
  echo "$BRANCH shares no history with this checkout. Fetch the whole history, or delete that branch." >&2
  exit 1
fi
if git diff-tree --quiet -r "$fork" "$tip"; then exit 0; fi
changes() { git diff-tree -p --binary --full-index "$fork" "$tip"; }

# In an index of its own, so that a conflict leaves no trace.
scratch=$(mktemp -d "${TMPDIR:-/tmp}/carry.XXXXXX")
trap 'rm -r "$scratch"' EXIT
export GIT_INDEX_FILE=$scratch/index
git read-tree HEAD
# A squash merge leaves the branch unmerged in name only.
if changes | git apply --cached --reverse --check 2>/dev/null; then exit 0; fi
if ! changes | git apply --cached --3way --whitespace=nowarn >&2; then
  echo "The earlier work on $BRANCH conflicts with newer commits. Merge or delete that branch." >&2
  exit 1
fi
tree=$(git write-tree)
unset GIT_INDEX_FILE
if git diff-tree --quiet -r HEAD "$tree"; then exit 0; fi

# This overwrites edits, such as those of an install to a lock file, so it must never reach a user's checkout.
if [ ! -f .git ] || [[ $(git symbolic-ref --short HEAD) != mewcode[/-]* ]]; then
  echo 'A nightly job needs `workspace: worktree`.' >&2
  exit 1
fi
git read-tree --reset -u "$tree"
git reset --quiet
echo "$BRANCH"
