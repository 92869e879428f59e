from mewcode.files.model import FileModel


class TeamSettings(FileModel):
    pass
