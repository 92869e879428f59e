class TaskCreate:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TaskGet:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TaskList:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TaskUpdate:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TaskStop:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
