class ToolSearch:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class CallTool:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
