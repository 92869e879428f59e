# Reads changed paths, and fails if the job may not change one of them.
. "$MEWCODE_WORKFLOW_DIR/common.sh"

case $MAY_CHANGE in
  docs) outside=$(matching -Ev "$DOCS") ;;
  tests) outside=$(matching -Ev "$TESTS") ;;
  no_tests) outside=$(matching -E "$TESTS") ;;
  anything) outside= ;;
esac
if [ -n "$outside" ]; then
  printf 'This job may not change these files. Put them back as they were:\n%s\n' "$outside"
  exit 1
fi
