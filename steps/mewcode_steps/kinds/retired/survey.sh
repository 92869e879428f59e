# Lists possible work, an item a line. An item's text changes when it deserves another look.
. "$MEWCODE_WORKFLOW_DIR/common.sh"

changed_files() {
  git -c core.quotePath=false diff --raw --no-abbrev --no-renames --relative "$@" "$SINCE" HEAD |
    awk -F '\t' '{ split($1, raw, " "); print $2 "\t" substr(raw[4], 1, 10) }'
}

# Keeps the files that match the first pattern and not the second.
only() {
  KEEP=$1 DROP=$2 awk -F '\t' '$1 ~ ENVIRON["KEEP"] && $1 !~ ENVIRON["DROP"] { print $1 " (" $2 ")" }'
}

case $SURVEY in
  commit) echo "commit $(git rev-parse HEAD)" ;;
  code) changed_files | only . "$DOCS|$TESTS|$GENERATED" ;;
  sources) changed_files --diff-filter=d | only "$SOURCES" "$DOCS|$TESTS|$GENERATED" ;;
  dependencies)
    . "$MEWCODE_WORKFLOW_DIR/dependencies.sh"
    install_dependencies >&2
    list_outdated
    ;;
esac
