from mewcode.engine.observers import Observer


class Telemetry(Observer):
    pass
