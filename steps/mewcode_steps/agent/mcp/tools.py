class ListMcpResources:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class ReadMcpResource:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class GetMcpPrompt:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
