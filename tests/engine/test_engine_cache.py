"""The engine cache when it is shared, read-only, full or old."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

import trtlab
from trtlab.engine.editions import edition
from trtlab.engine.pruning import prune
from trtlab.errors import UsageError
from trtlab.zoo.sketches import pass_through

CLASS_GROUP = 54321
# It builds once in a cache of its own, since another user may be unable to import what we can.
AS_USER = f"""
import os, sys, trtlab
from trtlab.engine import verdicts
from trtlab.engine.turns import gpu_turn
from trtlab.zoo.sketches import pass_through

def build(size):
    return trtlab.build(pass_through([1, size]), settings=trtlab.Settings(optimization_level=0))

folder, user, *sizes = sys.argv[1:]
build(1)
os.environ["TRTLAB_CACHE"] = folder
os.umask(0o077)
if os.getuid() == 0:
    os.setgroups([{CLASS_GROUP}]), os.setgid(int(user)), os.setuid(int(user))
with gpu_turn():
    verdicts.remember("numpy", user)
print(*(build(int(size)).origin.build_s for size in sizes))
"""


def build(size):
    return trtlab.build(pass_through([1, size]), settings=trtlab.Settings(optimization_level=0))


@pytest.fixture
def engines(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTLAB_CACHE", str(tmp_path))
    return tmp_path / "engines"


@pytest.fixture
def shared():
    if sys.platform == "win32" or not edition().rtx:
        pytest.skip("needs Unix users, and a builder that takes no GPU")
    with tempfile.TemporaryDirectory() as name:  # other users can't enter pytest's own folders
        if os.getuid() == 0:
            os.chown(name, 0, CLASS_GROUP)
        Path(name).chmod(0o770)
        yield Path(name)


@pytest.fixture
def as_user(python, shared, tmp_path):
    def run(user, *sizes):
        variables = {"TRTLAB_CACHE": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
        result = python("-c", AS_USER, shared, user, *sizes, **variables)
        assert result.status == 0, result.err
        return result

    return run


@pytest.mark.needs("builder")
def test_a_second_user_takes_the_firsts_engines_and_adds_their_own(shared, as_user):
    if os.getuid() != 0:
        pytest.skip("only root can become two users")
    first, second = as_user(60001, 2), as_user(60002, 2, 3)
    assert first.out.split()[0] == second.out.split()[0] and "cache" not in second.err
    assert len((shared / "engines/builds.log").read_text().split()) == 2
    for pattern in ("engines/*.plan", "accepted/*"):
        assert {path.stat().st_uid for path in shared.glob(pattern)} == {60001, 60002}
        assert {path.stat().st_mode & 0o777 for path in shared.glob(pattern)} == {0o660}


@pytest.mark.needs("builder")
def test_a_read_only_cache_is_read_and_the_rest_is_built_without_it(shared, as_user):
    first = as_user(60001, 2)
    for lock in shared.rglob(".*.lock"):
        lock.unlink()
    for path in (*shared.rglob("*"), shared):
        path.chmod(0o555)
    second = as_user(60002, 2, 3)
    assert first.out.split()[0] == second.out.split()[0] and "read-only or full" in second.err
    assert len(second.out.split()) == 2 and len(list(shared.glob("engines/*.plan"))) == 1


@pytest.mark.needs("builder")
def test_the_build_goes_on_with_a_full_cache(engines, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.warns(UserWarning, match="read-only or full"):
        assert build(2).data
    assert [path.suffix for path in engines.iterdir()] == [".lock"]


@pytest.mark.needs("builder")
def test_the_least_recently_used_engine_goes_and_is_built_again(engines, monkeypatch):
    def built():
        return (engines / "builds.log").read_text().split()

    def size():
        return sum(path.stat().st_size for path in engines.glob("*.plan*"))

    first, _ = build(2), build(3)
    for path in engines.iterdir():
        os.utime(path, (1, 1) if built()[0] in path.name else (2, 2))
    limit = 1.25 * size()
    monkeypatch.setenv("TRTLAB_CACHE_MIB", str(limit / 2**20))
    assert build(2) == first
    build(4)
    assert {path.name for path in engines.glob("*.plan")} == {built()[0], built()[2]}
    assert build(3).data and built()[3] == built()[1] and size() <= limit


def test_pruning_takes_only_the_caches_own_files(tmp_path):
    key = "0" * 32
    ours = [f"{key}.plan", f"{key}.plan.json", f".{key}.plan.lock", f".{key}.plan.0123abcd.part"]
    for name in (*ours, "mine.plan"):
        (tmp_path / name).write_text("x")
    prune(tmp_path, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.plan"]


@pytest.mark.needs("builder")
@pytest.mark.parametrize("text", ["4G", "-1", "nan"])
def test_a_wrong_size_is_refused(engines, monkeypatch, text):
    monkeypatch.setenv("TRTLAB_CACHE_MIB", text)
    with pytest.raises(UsageError, match="size in MiB"):
        build(2)
