# Brings the unmerged changes of the job's branch into the worktree. Prints its name if there are any.
. "$MEWCODE_WORKFLOW_DIR/common.sh"
cd "$(git rev-parse --show-toplevel)"
export GIT_TERMINAL_PROMPT=0
export GIT_CONFIG_PARAMETERS="'core.hooksPath=/dev/null'"

remote=$(git remote | matching -x origin)
remote=${remote:-$(git remote | sed -n 1p)}
base=${BASE:+refs/heads/$BASE}
base=${base:-HEAD}

# Prints the commit of one listed ref, if the remote has it, and fetches what is missing here.
fetched() {
  local commit
  commit=$(REF=$1 awk '$2 == ENVIRON["REF"] { print $1 }' <<<"$listed")
  [ -n "$commit" ] || return 0
  git cat-file -e "$commit" 2>/dev/null || git fetch --quiet --no-tags "$remote" "$1" || return
  echo "$commit"
}

if [ -z "$remote" ]; then
  tip=$(git rev-parse --quiet --verify "refs/heads/$BRANCH") || exit 0
elif listed=$(git ls-remote "$remote" "refs/heads/$BRANCH" "$base"); then
  # Publishing leaves out such commits, so the published tree would not be the verified one.
  base_tip=$(fetched "$base")
  if [ -n "$base_tip" ] && ! git merge-base --is-ancestor HEAD "$base_tip"; then
    echo "HEAD has commits that ${BASE:-the default branch} of $remote lacks, so a pull request would not hold" \
      "what was verified. Push them, or start there with -i from=$remote/${BASE:-BRANCH}." >&2
    exit 1
  fi
  tip=$(fetched "refs/heads/$BRANCH")
  [ -n "$tip" ] || exit 0
else
  echo "git cannot read $remote, so the job cannot tell what $BRANCH holds. Check the network and git's credentials." >&2
  exit 1
fi

if ! fork=$(git merge-base HEAD "$tip"); then
  echo "$BRANCH shares no history with this checkout. Fetch the whole history, or delete that branch." >&2
  exit 1
fi
# What lies under the job's first commit is the user's own: another branch, or commits since dropped.
first=$(git log --first-parent --format=%H --grep='^MewCode-Seal: ' "$fork..$tip" | tail -n 1)
if [ -n "$first" ] && ! git merge-base --is-ancestor "$first^" HEAD; then fork=$(git rev-parse "$first^"); fi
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
