# Runs the verifying command. Where the dependencies are what changes, it installs them first.
. "$MEWCODE_WORKFLOW_DIR/common.sh"

if [ "$SURVEY" = dependencies ]; then
  . "$MEWCODE_WORKFLOW_DIR/dependencies.sh"
  install_dependencies
fi
use_project_environment
(eval "$CHECK")
