from mewcode.files.model import FileModel


class EvolutionSettings(FileModel):
    pass
