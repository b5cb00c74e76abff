"""Installing and finding the tools of Part III."""

import importlib.util
import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest

from trtlab.errors import UnavailableError
from trtlab.zoo import tools
from trtlab.zoo.lesson_needs import available
from trtlab.zoo.tools import TOOLS, tool_folder, tool_python, why_not_installed, why_unsupported


@pytest.fixture(autouse=True)
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("TRTLAB_TOOLS", str(tmp_path / "my töols"))
    monkeypatch.delenv("TRTLAB_REQUIRE", raising=False)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Describe another machine to tools.py. By default, every tool works on it."""

    def become(system="linux", cpu="x86_64", libc=("glibc", "2.35"), python=(3, 12), shared=True):
        (library := tmp_path / "lib" / "libpython{}.{}.so.1.0".format(*python)).parent.mkdir(
            exist_ok=True
        )
        library.touch() if shared else library.unlink(missing_ok=True)
        facts = {"platform": system, "version_info": (*python, 0), "base_prefix": str(tmp_path)}
        monkeypatch.setattr(tools, "sys", SimpleNamespace(**{**vars(sys), **facts}))
        monkeypatch.setattr(tools, "sysconfig", SimpleNamespace(get_config_var=lambda _: tmp_path))
        monkeypatch.setattr(platform, "machine", lambda: cpu)
        monkeypatch.setattr(platform, "libc_ver", lambda: libc)

    become()
    return become


@pytest.fixture
def pip_calls(monkeypatch, machine):
    calls = []
    monkeypatch.setattr(tools, "pip", lambda *arguments: calls.append(arguments))
    return calls


def test_a_tool_is_kept_in_the_environment_unless_a_variable_moves_it(monkeypatch, tmp_path):
    assert tool_folder("triton") == tmp_path / "my töols" / "triton"
    monkeypatch.delenv("TRTLAB_TOOLS")
    assert str(tool_folder("triton")) == os.path.join(sys.prefix, "tools", "triton")  # noqa: PTH118
    assert tool_python("modelopt").is_relative_to(tool_folder("modelopt"))
    assert str(tool_python("polygraphy")) == sys.executable


@pytest.mark.parametrize("name", ["modelopt", "triton"])
def test_an_isolated_tool_is_installed_in_its_own_python(cli, pip_calls, name):
    assert f"-m trtlab install --tool={name}`" in why_not_installed(name) and not available(name)
    result = cli("install", f"--tool={name}")
    assert result.status == 0 and "It is installed." in result.out
    assert pip_calls == [("--python", tool_python(name), "install", *TOOLS[name].pip_arguments)]
    assert tool_python(name).exists() and available(name)


def test_polygraphy_is_installed_beside_trtlab(cli, pip_calls, monkeypatch):
    assert cli("install", "--tool=polygraphy").status == 0
    assert pip_calls == [("install", *TOOLS["polygraphy"].pip_arguments)]
    assert not tool_folder("polygraphy").exists()
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    assert "--tool=polygraphy" in why_not_installed("polygraphy")


def test_a_dry_run_installs_nothing(cli, pip_calls):
    assert "nvidia-pytriton" in cli("install", "--tool=triton", "--dry-run").out
    assert not pip_calls and not tool_folder("triton").exists()


def test_an_unknown_tool_is_refused(cli, pip_calls):
    assert cli("install", "--tool=tritonclient").refused("modelopt") and not pip_calls


def test_an_install_that_fails_leaves_the_tool_unavailable(cli, pip_calls, monkeypatch):
    def fail(*_):
        raise UnavailableError("The command failed; see its output above.")

    assert cli("install", "--tool=triton").status == 0
    monkeypatch.setattr(tools, "pip", fail)
    assert cli("install", "--tool=triton").refused("Triton Inference Server was not installed.")
    assert not available("triton")


def test_a_folder_that_cannot_be_made_is_explained(cli, pip_calls):
    tool_folder("triton").parent.write_text("a file")
    assert cli("install", "--tool=triton").refused("was not installed", "my töols")


@pytest.mark.parametrize(
    ("name", "facts", "words"),
    [
        ("triton", {"system": "win32", "cpu": "AMD64"}, "needs Linux on x86-64"),
        ("triton", {"system": "darwin"}, "needs Linux on x86-64"),
        ("triton", {"cpu": "aarch64"}, "on aarch64"),
        ("triton", {"libc": ("glibc", "2.34")}, "this has glibc 2.34"),
        ("triton", {"libc": ("glibc", "2.4")}, "glibc 2.35 or later"),
        ("triton", {"libc": ("", "")}, "another C library"),
        ("triton", {"python": (3, 14)}, "3.13 or earlier, and this is 3.14"),
        ("triton", {"shared": False}, "apt-get install libpython3.12"),
        ("modelopt", {"python": (3, 10)}, "3.11 to 3.14, and this is 3.10"),
        ("modelopt", {"python": (3, 15)}, "3.11 to 3.14, and this is 3.15"),
    ],
)
def test_a_tool_that_cannot_work_is_refused_before_pip(cli, machine, pip_calls, name, facts, words):
    machine(**facts)
    assert cli("install", f"--tool={name}").refused(words)
    assert not pip_calls and not tool_folder(name).exists()
    assert words in why_not_installed(name) and "--tool" not in why_not_installed(name)


@pytest.mark.parametrize(("name", "minors"), [("triton", (10, 13)), ("modelopt", (11, 14))])
def test_the_oldest_and_newest_pythons_are_supported(machine, name, minors):
    for minor in minors:
        machine(python=(3, minor), libc=("glibc", "2.41"))
        assert why_unsupported(name) is None


def test_only_triton_depends_on_the_python_that_uses_it(cli, machine, pip_calls):
    assert [cli("install", f"--tool={name}").status for name in ("triton", "modelopt")] == [0, 0]
    machine(python=(3, 15))
    assert available("modelopt") and not available("triton")


@pytest.mark.install
@pytest.mark.skipif(bool(why_unsupported("triton")), reason="Triton's wheel can't work here")
def test_the_real_triton_is_installed_and_changes_no_package(python):
    before = python("-m", "pip", "freeze").out
    result = python("-m", "trtlab", "install", "--tool=triton")
    assert result.status == 0, result.err
    assert python("-m", "pip", "freeze").out == before and available("triton")
    (program,) = tool_folder("triton").glob("lib/*/site-packages/pytriton/*/bin/tritonserver")
    assert b"--model-repository" in subprocess.run([program, "--help"], capture_output=True).stderr
