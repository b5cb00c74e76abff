import os

import pytest

from trtlab.errors import FileError
from trtlab.files.writing import check_writable, locked, write_whole


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    write_whole(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((KeyboardInterrupt, FileError)):
        write_whole(tmp_path / "a", "new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "old")]


def test_a_writer_killed_midway_leaves_the_old_file_and_no_lock(tmp_path, python):
    path = tmp_path / "progress.json"
    write_whole(path, "old")
    code = (
        "import os, sys, pathlib; from trtlab.files.writing import *\n"
        "os.fsync = lambda _: os._exit(9)\n"
        "with locked(pathlib.Path(sys.argv[1])): write_whole(sys.argv[1], 'new')"
    )
    assert python("-c", code, path).status == 9
    assert list(tmp_path.glob("*.part"))
    with locked(path):
        assert path.read_text() == "old"
        assert not list(tmp_path.glob("*.part"))


def test_an_output_may_not_be_a_folder_an_input_or_under_a_file(tmp_path):
    source = tmp_path / "model.onnx"
    source.write_text("precious")
    for path, phrase in (
        (tmp_path, "is a folder"),
        (source, "also an input"),
        (source / "x", "not a folder"),
    ):
        with pytest.raises(FileError, match=phrase):
            check_writable(path, source)
