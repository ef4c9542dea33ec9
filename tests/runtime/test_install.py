"""The build on other machines, made up of scripts that act as their compilers and driver."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.uninstrumented

ROOT = Path(__file__).parents[2]
FALLBACK = "building for the CPU alone"
IMAGE = "made-up kernel image"

NVCC = """
case $1 in
--version) echo 'Cuda compilation tools, release {release}, V{release}.1'; exit ;;
--list-gpu-arch) printf 'compute_%s\\n' {architectures}; exit ;;
esac
{failure}
echo "nvcc $*" >>{log}
while [ $# -gt 0 ]; do
    case $1 in
    -MF) echo 'image : {headers}/cuda.h' >"$2" ;;
    -o) echo '{image}' >"$2" ;;
    esac
    shift
done
"""
ARCHITECTURES = {"11": "52 61 70 75 80 90", "12": "52 61 70 75 80 86 90", "13": "75 80 86 90 100"}

# Only the steps that match a pattern are really run. An empty file passes for any other's object.
CC = """
echo "cc $*" >>{log}
case "$*" in {pattern}) exec cc "$@" ;; esac
while [ "$1" != -o ]; do shift; done
: >"$2"
"""

NVIDIA_SMI = """
case $1 in
--query-gpu=compute_cap) printf '%s\\n' {gpus} ;;
--query-gpu=driver_version) echo {driver}.54.03 ;;
esac
"""


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}")
    path.chmod(0o755)


class Machine:
    """It has no toolkit, no compiler wheels and no GPU until it is given them."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "log"
        self.variables = {
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "PYTHONPATH": f"{folder}/site:{ROOT}/tools",
            "CUDA_HOME": f"{folder}/cuda",
            "CC": f"{folder}/bin/made-up-cc",
        }
        write_script(folder / "bin/nvidia-smi", "exit 9")
        self.really_compile("nothing")
        self.list_wheel_files("")

    def really_compile(self, pattern):
        write_script(Path(self.variables["CC"]), CC.format(log=self.log, pattern=pattern))

    def add_gpus(self, gpus, driver=580):
        write_script(self.folder / "bin/nvidia-smi", NVIDIA_SMI.format(gpus=gpus, driver=driver))

    def add_toolkit(self, release, home="cuda", headers="include", error=None):
        home = self.folder / home
        script = NVCC.format(
            release=release,
            architectures=ARCHITECTURES[release[:2]],
            failure=f"printf %s {shlex.quote(error)} >&2; exit 1" if error else "",
            headers=home / headers,
            log=self.log,
            image=IMAGE,
        )
        write_script(home / "bin/nvcc", script)
        return home / headers

    def list_wheel_files(self, record):
        metadata = self.folder / "site/nvidia_cuda_nvcc-13.2.dist-info"
        metadata.mkdir(parents=True, exist_ok=True)
        (metadata / "RECORD").write_text(record)

    def add_wheels(self):
        self.add_toolkit("13.2", "site/nvidia/cu13")
        self.list_wheel_files("nvidia/cu13/bin/nvcc,,\n")

    def run(self, *command, succeeds=True, **variables):
        done = subprocess.run(
            command,
            cwd=ROOT,
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout.strip()

    def build(self, **options):
        folders = ["--build-lib", self.folder / "lib", "--build-temp", self.folder / "objects"]
        return self.run(sys.executable, "setup.py", "--quiet", "build_ext", *folders, **options)

    def command_for(self, source):
        """The words of the command that compiled a source; none if it was not compiled."""
        lines = self.log.read_text().splitlines()
        return next((line.split() for line in lines if f"/{source} " in line), [])

    def architectures(self):
        flags = self.command_for("elementwise.cu")
        return [int(flag.partition("code=sm_")[2]) for flag in flags if "code=sm_" in flag]

    def fetched(self):
        code = """
import backend
backend.build_meta.get_requires_for_build_wheel = lambda settings: []
print(*backend.get_requires_for_build_wheel())
"""
        return self.run(sys.executable, "-c", code).split()

    def make_variable(self, name):
        rule = f"--eval=show: ; @echo $({name})"
        return self.run("make", "--silent", rule, "show", f"PYTHON={sys.executable}")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def assert_falls_back(machine, *reasons):
    printed, refusal = machine.build(), machine.build(GPUREDUCE_CUDA="1", succeeds=False)
    assert FALLBACK in printed
    assert machine.command_for("absent.c")
    assert not machine.architectures()
    assert "GPUREDUCE_CUDA=1, but" in refusal
    for reason in reasons:
        assert reason in printed
        assert reason in refusal


def test_without_a_toolkit_it_fetches_an_nvcc_that_suits_glibc_2_42(machine):
    wheels = machine.fetched()
    assert "nvidia-cuda-nvcc==13.2.*" in wheels
    assert all(wheel.endswith("==13.2.*") for wheel in wheels)
    machine.add_wheels()
    assert FALLBACK not in machine.build()
    assert machine.architectures() == [75, 80, 90, 100]


def test_without_any_nvcc(machine):
    assert_falls_back(machine, "nvcc was not found")


def test_the_extension_keeps_the_reason(machine):
    machine.add_toolkit("13.0", error='error: "a\\b" is 100%s wrong')
    machine.really_compile("*/absent.c\\ *")
    reason = machine.build().partition("without CUDA: ")[2].splitlines()[0]
    assert "100%s wrong" in reason
    assert reason.encode() in next(machine.folder.rglob("absent.o")).read_bytes()


def test_the_headers_are_those_of_nvcc_itself(machine):
    own = machine.add_toolkit("12.9", headers="targets/x86_64-linux/include")
    other = machine.folder / "cuda/include"
    for folder in (own, other):
        folder.mkdir(parents=True)
        (folder / "cuda.h").write_text(f'#error "found in {folder}"')
    machine.really_compile("*/driver.c\\ *")
    printed = machine.build(CFLAGS=f"-I{other}", succeeds=False)
    assert f"found in {own}" in printed
    assert f"found in {other}" not in printed
    assert machine.make_variable("CUDA_INCLUDE") == str(own)
    assert machine.fetched() == []


@pytest.mark.parametrize(
    ("release", "error", "gpus", "reasons"),
    [
        ("12.9", None, "6.1", ["compute capability 6.1", "needs 7.0"]),
        ("13.0", None, "7.0", ["compute capability 7.0", "a CUDA 12 toolkit"]),
        ("11.8", None, "8.0", ["CUDA 11.8", "CUDA 12 or newer"]),
        ("13.0", "gcc: No such file", "9.0", ["C++ compiler", "gcc: No such file"]),
        ("13.0", "In file a.h\nerror: rsqrt clashes", "9.0", ["C library", "rsqrt clashes"]),
    ],
    ids=["Pascal", "Volta on CUDA 13", "CUDA 11", "no C++ compiler", "newer glibc"],
)
def test_a_toolkit_that_cannot_serve(machine, release, error, gpus, reasons):
    machine.add_toolkit(release, error=error)
    machine.add_gpus(gpus)
    assert_falls_back(machine, *reasons)


@pytest.mark.parametrize(
    ("gpus", "driver", "reasons"),
    [
        ("8.0", 525, ["needs driver 580", "has 525", "upgrade the driver", "a CUDA 12 toolkit"]),
        ("8.0", 575, ["needs driver 580", "has 575"]),
        ("6.1", 580, ["compute capability 6.1"]),
    ],
)
def test_wheels_that_cannot_serve_are_neither_fetched_nor_used(machine, gpus, driver, reasons):
    machine.add_gpus(gpus, driver)
    assert machine.fetched() == []
    machine.add_wheels()
    assert_falls_back(machine, *reasons)


@pytest.mark.parametrize(("release", "warns"), [("12.4", False), ("13.0", True)])
def test_an_installed_toolkit_is_used_on_an_old_driver(machine, release, warns):
    machine.add_toolkit(release)
    machine.add_gpus("6.1 8.6", driver=550)
    assert ("warning: CUDA 13 needs driver 580" in machine.build()) == warns
    assert machine.architectures() == [86]


def test_other_flags_for_nvcc_rebuild_the_kernels(machine):
    machine.add_toolkit("13.0")
    for flags, is_given in [("-lineinfo", True), ("", False)]:
        machine.log.write_text("")
        machine.build(NVCCFLAGS=flags)
        command = machine.command_for("elementwise.cu")
        assert command
        assert ("-lineinfo" in command) == is_given


def test_named_architectures_are_for_another_machine(machine):
    machine.add_wheels()
    machine.add_gpus("6.1", driver=535)
    assert "warning: CUDA 13 needs driver 580" in machine.build(GPUREDUCE_CUDA_ARCH="90, sm_80")
    assert machine.architectures() == [80, 90]
    assert "must be all or some of [75," in machine.build(GPUREDUCE_CUDA_ARCH="61", succeeds=False)


def test_make_leaves_the_choice_among_local_gpus_to_the_build(machine):
    assert machine.make_variable("GPUREDUCE_CUDA_ARCH") == "90"
    machine.add_gpus("6.1")
    assert machine.make_variable("GPUREDUCE_CUDA_ARCH") == ""


def test_link_time_optimisation_keeps_the_kernels(machine):
    real = subprocess.run(
        [sys.executable, ROOT / "tools/toolkit.py"], capture_output=True, text=True
    )
    if "NoCudaError" in real.stderr:
        pytest.skip("compiling the host code needs the CUDA toolkit")
    machine.add_toolkit("13.0", headers=real.stdout.strip())
    # The link drops the assembler's search path only if another object was made without it.
    machine.really_compile("*/kernels.c\\ * | */processors.c\\ * | *-shared*")
    machine.build(CFLAGS="-O0 -flto")
    (extension,) = machine.folder.glob("lib/**/*.so")
    assert IMAGE.encode() in extension.read_bytes()


def test_the_docs_say_that_the_gil_comes_back():
    assert "turns the GIL back on" in (ROOT / "docs/install.md").read_text()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="Python has a GIL")
def test_free_threaded_python_gets_the_gil_back(machine):
    code = "import sys, gpureduce; print(sys._is_gil_enabled(), gpureduce.sum([1, 2]))"
    assert machine.run(sys.executable, "-c", code).endswith("True 3")


def test_dist_prefers_the_newest_cuda_12_that_works(machine):
    def chosen(**variables):
        prefix = f"dist.Path({str(machine.folder)!r})"
        code = f"import dist; print(dist.most_portable_nvcc({prefix}))"
        return machine.run(sys.executable, "-c", code, **variables)

    for release in ("11.8", "12.4", "12.10", "13.0"):
        machine.add_toolkit(release, f"cuda-{release}")
    machine.add_toolkit("12.11", "cuda-12.11", error="unsupported GNU version")
    assert chosen(CUDA_HOME="") == f"{machine.folder}/cuda-12.10/bin/nvcc"
    assert chosen(CUDA_HOME=f"{machine.folder}/cuda-13.0") == "None"


def test_dist_makes_a_manylinux_wheel_with_no_runpath(machine):
    pytest.importorskip("auditwheel")
    source, library = machine.folder / "core.c", machine.folder / "core.so"
    source.write_text('int puts(const char *); int greet(void) { return puts(""); }')
    machine.run("cc", "-shared", "-fPIC", "-Wl,-rpath,/builder/lib", source, "-o", library)
    assert "/builder/lib" in machine.run("readelf", "--dynamic", library)

    tag = f"cp311-abi3-linux_{os.uname().machine}"
    tree = machine.folder / "tree"
    (tree / "sample-1.dist-info").mkdir(parents=True)
    (tree / "sample-1.dist-info/METADATA").write_text(
        "Metadata-Version: 2.1\nName: sample\nVersion: 1\n"
    )
    (tree / "sample-1.dist-info/WHEEL").write_text(f"Wheel-Version: 1.0\nTag: {tag}\n")
    shutil.move(library, tree)
    machine.run(sys.executable, "-m", "wheel", "pack", "--dest-dir", machine.folder, tree)

    code = "import dist, sys; dist.make_portable(*map(dist.Path, sys.argv[1:]))"
    machine.run(sys.executable, "-c", code, *machine.folder.glob("*.whl"), machine.folder / "dist")
    (wheel,) = machine.folder.glob("dist/*.whl")
    assert "manylinux" in wheel.name
    assert "-linux_" not in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        archive.extract(library.name, machine.folder)
    assert "PATH" not in machine.run("readelf", "--dynamic", library)
