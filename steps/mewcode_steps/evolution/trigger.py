from mewcode.engine.observers import Observer


class EvolutionTrigger(Observer):
    pass
