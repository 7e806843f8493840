"""Real binaries from NVRTC and nvcc, each built once, and the containers that people put them in."""

import ctypes
import io
import subprocess
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import zstandard
from cuda.bindings import nvrtc

from tests.binaries.cuobjdump import TOOLKIT
from tests.support.project import Project, kernel

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 2697\n"
SCALE = kernel()
TWO_KERNELS = """
namespace demo {
template <int N> __global__ void tile(float* x) {
  __shared__ float row[N];
  row[threadIdx.x] = x[1];
  __syncthreads();
  x[0] = row[3];
}
template __global__ void tile<64>(float*);
}
extern "C" __global__ void gather(float* x, int i) {
  float local[256];
  for (int j = 0; j < i; j++) local[j] = x[1] * j;
  x[0] = local[threadIdx.x];
}
"""


@cache
def compiled(arch, source=SCALE, *flags, name="k.cu"):
    """A cubin for `sm_80`, PTX for `compute_80`."""
    # The bindings load NVRTC's builtins only when they load NVRTC itself. An earlier test that inspected the toolkit
    # may have loaded NVRTC already, so the builtins are loaded here.
    for builtins in TOOLKIT.glob("lib/libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], [])
    options = [option.encode() for option in (f"-arch={arch}", *flags)]
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (nvrtc.nvrtcResult.NVRTC_SUCCESS,)
    kind = "CUBIN" if arch.startswith("sm_") else "PTX"
    content = bytes(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
    getattr(nvrtc, f"nvrtcGet{kind}")(program, content)
    return content


@cache
def nvcc(*flags, source=TWO_KERNELS, name="k.cu"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(source)
        command = [TOOLKIT / "bin" / "nvcc", f"-L{TOOLKIT / 'lib'}", *flags, Path(folder, name), "-o", "out"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def fatbin(mode="speed"):
    """Returns a fatbin with code for sm_80, sm_90a, sm_100f and compute_80."""
    images = {
        "sm_80": "elf,sm=80",
        "sm_90a": "elf,sm=90a",
        "sm_100f": "elf,sm=100f",
        "compute_80": "ptx,sm=80",
    }
    with tempfile.TemporaryDirectory() as folder:
        for arch in images:
            Path(folder, arch).write_bytes(compiled(arch, TWO_KERNELS).removesuffix(b"\0" * arch.startswith("compute")))
        inputs = [f"--image3=kind={kind},file={arch}" for arch, kind in images.items()]
        command = [TOOLKIT / "bin" / "fatbinary", "--create=out", "-64", "--compress-all", f"--compress-mode={mode}"]
        subprocess.run([*command, *inputs], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def object_file(name, *codes, flags=()):
    """Returns an object file from `<name>.cu`, with the kernel `<name>_kernel`."""
    gencodes = [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in codes]
    source = f"__global__ void {name}_kernel(float* x) {{ x[0] *= 2; }}"
    return nvcc("-c", "-Xcompiler=-fPIC", *flags, *gencodes, source=source, name=f"{name}.cu")


def shared_library():
    return nvcc("-shared", "-Xcompiler=-fPIC", "-cudart=none", "-gencode=arch=compute_80,code=sm_80")


def member(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info.tobuf() + content + bytes(-len(content) % 512)


def archive(*members):
    """Returns an archive as other tools write it, with no size and no checksum in its zstd frame."""
    return zstandard.ZstdCompressor(write_content_size=False).compress(b"".join(members) + bytes(1024))


def wheel(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in files.items():
            zipped.writestr(name, data)
    return content.getvalue()


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


class Folder(Project):
    """A folder with the methods of `Project`, but with no git repository."""

    def __init__(self, root):
        self.root = root
