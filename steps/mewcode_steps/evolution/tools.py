class TriggerEvolution:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ListEvolutions:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class GetEvolutionDetail:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ListAutoSkills:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class DeprecateSkill:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
