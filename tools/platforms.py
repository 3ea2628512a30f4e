"""Runs the tests that show that a platform compiles natively: other systems, processors and Pythons.

    python tools/platforms.py                       # all of them
    python tools/platforms.py windows arm           # these
    python tools/platforms.py windows -- tests/cli  # other arguments for pytest

It needs x86-64 Linux. Each platform is set up once, in .platforms/, and again when the dependencies change.
Only wheels are installed, since no user should need a C compiler.
"""

import argparse
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
FOLDER, SOURCE = ROOT / ".platforms", ROOT / "src"
PROJECT = ROOT / "pyproject.toml"
TEST_PACKAGES = ("pytest", "hypothesis")
# The suite makes FallbackWarning an error, so whatever passes has run as machine code.
TESTS = [
    "tests/cases/test_cases.py",
    "tests/platforms",
    "-k",
    "test_result and (core/ or parity/ or programs/) or platforms and not test_cases",
]
THREAD_TESTS = ("tests/native/python", "tests/native/runtime/test_concurrency.py")
HOW_TO_GET = {
    "micromamba": "micromamba, from conda-forge",
    "wine": "Wine (on Debian: apt-get install wine wine64)",
    "qemu-aarch64-static": "qemu (on Debian: apt-get install qemu-user-static)",
    "apt-get": "Debian, whose Python for Arm is the one that runs",
}


class Platform(NamedTuple):
    # Fills an empty folder, and returns the shell script that starts its Python with the arguments "$@".
    set_up: Callable[[Path], str]
    programs: tuple[str, ...] = ("micromamba",)
    # Further tests, of what is particular to it.
    tests: tuple[str, ...] = ()


def run(*command):
    subprocess.run([str(word) for word in command], check=True, cwd=ROOT, stdout=subprocess.DEVNULL)


def quoted(path):
    return shlex.quote(str(path))


def install(*arguments):
    """Install wheels with uv, which unlike pip can choose them for another platform."""
    tools = FOLDER / "tools"
    if not (tools / "bin/uv").exists():
        run(sys.executable, "-m", "venv", tools)
        run(tools / "bin/pip", "install", "--quiet", "uv")
    run(tools / "bin/uv", "pip", "install", "--quiet", "--system-certs", "--only-binary", ":all:", *arguments)


def install_foreign(target, platform, version):
    chosen = ("--python-platform", platform, "--python-version", version, "--python", sys.executable)
    install("--target", target, *chosen, "-r", PROJECT, *TEST_PACKAGES)


def create_environment(folder, package, *options):
    run(
        "micromamba", "create", "--yes", "--quiet", "--prefix", folder, "-c", "conda-forge", *options, package
    )


def python(package, folder, resolution="highest"):
    """Set up one of conda-forge's Pythons for this machine."""
    create_environment(folder / "env", package)
    executable = folder / "env/bin/python"
    install("--python", executable, "--resolution", resolution, "-r", PROJECT)
    install("--python", executable, *TEST_PACKAGES)
    return f'exec {quoted(executable)} "$@"'


def free_threaded(package, folder):
    """Leave out the dependencies that have no such wheels. The core must run without them."""
    create_environment(folder / "env", package)
    executable, wanted = (
        folder / "env/bin/python",
        tomllib.loads(PROJECT.read_text())["project"]["dependencies"],
    )
    install("--python", executable, *(x for x in wanted if not x.startswith("google-")), *TEST_PACKAGES)
    # Checkpoints need this one. Without a C library, its source installs as plain Python.
    install("--python", executable, "--no-binary", "google-crc32c", "google-crc32c")
    # No extension module may switch the GIL back on.
    return f'PYTHON_GIL=0 exec {quoted(executable)} "$@"'


def windows(folder):
    home = folder / "env"
    create_environment(home, "python=3.12", "--platform", "win-64")
    install_foreign(home / "Lib/site-packages", "windows", "3.12")
    # With this module, Wine 8 hangs in `platform.machine()`.
    (home / "DLLs/_wmi.pyd").unlink()
    # It also lacks this function, without which `shutil` copies files itself.
    (home / "Lib/site-packages/wine.pth").write_text("import _winapi; del _winapi.CopyFile2\n")
    return f"""
        export WINEPREFIX={quoted(folder / "wine")} WINEPATH={quoted(f"Z:{home}/Library/bin")} WINEDEBUG=-all
        # Microsoft's own C library, which comes with that Python. The rest would open windows.
        export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe='
        export PYTHONPATH={quoted(f"Z:{SOURCE}")}
        # Python does not start under Wine unless its standard streams are pipes.
        set -o pipefail
        true | wine {quoted(home / "python.exe")} "$@" 2>&1 | cat
    """


def arm(folder):
    """Unpack Debian's Python for Arm. apt keeps its lists in the folder, so this needs no root."""
    apt, system = folder / "apt", folder / "system"
    for name in ("lists/partial", "archives/partial"):
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt_get, "update")
    run(*apt_get, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in apt.glob("archives/*.deb"):
        run("dpkg", "--extract", package, system)
    shutil.rmtree(apt)
    # LLVM would read the real machine's. This one's name implies SVE, which it hides, as virtual machines do.
    (system / "proc").mkdir(exist_ok=True)
    (system / "proc/cpuinfo").write_text(
        "Features : fp asimd atomics\nCPU implementer : 0x41\nCPU part : 0xd4f\n"
    )
    executable = (system / "usr/bin/python3").resolve()
    version = executable.name.removeprefix("python")
    install_foreign(system / "usr/lib/python3/dist-packages", "aarch64-manylinux_2_34", version)
    libraries = f"{system}/lib/aarch64-linux-gnu:{system}/usr/lib/aarch64-linux-gnu"
    return f"""
        # With -0 this script is `sys.executable`, so subprocesses are emulated too.
        exec qemu-aarch64-static -cpu neoverse-n1 -L {quoted(system)} -0 "$0" \\
            -E PYTHONHOME={quoted(system / "usr")} -E LD_LIBRARY_PATH={quoted(libraries)} \\
            {quoted(executable)} "$@"
    """


PLATFORMS = {
    "windows": Platform(windows, ("micromamba", "wine")),
    "arm": Platform(arm, ("apt-get", "qemu-aarch64-static")),
    "python3.14": Platform(functools.partial(python, "python=3.14")),
    "python3.14t": Platform(
        functools.partial(free_threaded, "python-freethreading=3.14"), tests=THREAD_TESTS
    ),
    "lowest": Platform(functools.partial(python, "python=3.11", resolution="lowest-direct")),
}


def launcher(name):
    """Return the script that starts a platform's Python, after setting it up if need be."""
    folder = FOLDER / name
    script, stamp = folder / "python", folder / "ready"
    wanted = "\n".join([*tomllib.loads(PROJECT.read_text())["project"]["dependencies"], *TEST_PACKAGES])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {name} in {folder.relative_to(ROOT)}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        body = PLATFORMS[name].set_up(folder)
        # Under qemu, subprocesses start through the script too, with paths of their own.
        path = "${PYTHONPATH:+$PYTHONPATH:}" + quoted(SOURCE)
        script.write_text(f"#!/usr/bin/env bash\nexport PYTHONPATH={path}\n{body}\n")
        script.chmod(0o755)
        stamp.write_text(wanted)
    return script


def outcome(name, arguments):
    if missing := [HOW_TO_GET[x] for x in PLATFORMS[name].programs if not shutil.which(x)]:
        return f"not run: it needs {' and '.join(missing)}"
    try:
        script = launcher(name)
    except subprocess.CalledProcessError as error:
        return f"not run: its set-up failed at `{shlex.join(error.cmd)}`"
    print(f"Testing {name}", flush=True)
    pytest = [script, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    runs = [arguments] if arguments else filter(None, [TESTS, PLATFORMS[name].tests])
    environment = os.environ | {"TAILRACE_PLATFORM": name}
    statuses = [subprocess.run([*pytest, *words], cwd=ROOT, env=environment).returncode for words in runs]
    return "failed" if any(statuses) else "passed"


def main():
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="PLATFORM", help=", ".join(PLATFORMS))
    names = parser.parse_args(words[:end]).names or list(PLATFORMS)
    if unknown := [name for name in names if name not in PLATFORMS]:
        parser.error(f"there is no platform {unknown[0]!r}. Choose from: {', '.join(PLATFORMS)}")
    # Emulated, it takes minutes to import from source in every process.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    outcomes = {name: outcome(name, words[end + 1 :]) for name in names}
    for name, text in outcomes.items():
        print(f"{name}: {text}")
    return any(text != "passed" for text in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
