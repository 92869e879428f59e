import json

from mewcode.files.yaml_file import parse_document


def test_a_file_written_as_json_keeps_characters_beyond_the_first_plane():
    data = {"cat": "猫 😺", "literal": "\\ud83d\\ude00", "more": ["𠀀"] * 30}
    for indent in (None, 2):
        assert parse_document(json.dumps(data, indent=indent), "file").data == data
