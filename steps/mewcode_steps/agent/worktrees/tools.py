class EnterWorktree:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ExitWorktree:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
