class SearchMemory:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
