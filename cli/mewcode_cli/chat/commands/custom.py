def commands(chat):
    return []
