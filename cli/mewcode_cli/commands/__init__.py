"""One module for each group of commands. Each imports the engine only when it is called."""
