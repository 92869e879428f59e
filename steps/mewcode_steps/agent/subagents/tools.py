class AgentTool:
    def is_offered(self, options: object, settings: object) -> bool:
        return False


class SendMessage:
    def is_offered(self, options: object, settings: object) -> bool:
        return False
