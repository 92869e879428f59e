class TeamCreate:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TeamDelete:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class SyntheticOutput:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class TeamBoard:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
