"""Settings, merged from the user's and the project's files."""
