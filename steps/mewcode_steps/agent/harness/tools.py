class AddHook:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class RemoveHook:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ListHooks:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class UpdateConfig:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class AddPermissionRule:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class RemovePermissionRule:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ManageMemory:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
