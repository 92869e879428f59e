from mewcode.files.model import FileModel


class ClusterSettings(FileModel):
    pass
