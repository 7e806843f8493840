"""Generates a project of small kernels with few headers, and times `ci-bot build` on it."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.timing import CI_BOT, Timed, timed
from ci_bot.model.archlist import parse_arch_list

SEVEN = "7.5;8.0;8.6;8.9;9.0;10.0;12.0"
ARCHS = parse_arch_list(SEVEN)

_COMMON = """\
#pragma once
__device__ inline float warp_sum(float value) {
  for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(0xffffffffu, value, offset);
  return value;
}
"""
_KERNELS = (
    """\
extern "C" __global__ void reduce(const float* in, float* total, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += in[i] * SCALE;
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
""",
    """\
extern "C" __global__ void transpose(const float* in, float* out, int rows, int columns) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  if (x < columns && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * columns + x] * SCALE;
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
  if (x < rows && y < columns) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}
""",
    """\
extern "C" __global__ void softmax(float* rows) {
  float* row = rows + blockIdx.x * 32;
  float weight = __expf(row[threadIdx.x] * SCALE);
  row[threadIdx.x] = __fdividef(weight, warp_sum(weight));
}
""",
    """\
extern "C" __global__ void stencil(const float* in, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * width + x;
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  out[i] = in[i] + SCALE * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width] - 4 * in[i]);
}
""",
)


class Project:
    """The generated project's folder, and a compile cache beside it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.cache = root.with_name(f"{root.name}-cache")

    def generate(self, files: int) -> list[str]:
        """Writes that many sources and returns their paths. All include `common.h`, and every tenth also `rare.h`."""
        sources = {
            f"kernels/k{number:04}.cu": '#include "common.h"\n'
            + '#include "rare.h"\n' * (number % 10 == 0)
            + f"#define SCALE {number + 2}.0f\n{_KERNELS[number % len(_KERNELS)]}"
            for number in range(files)
        }
        shutil.rmtree(self.root / "kernels", ignore_errors=True)
        self.write({**sources, "include/common.h": _COMMON, "include/rare.h": ""})
        return list(sources)

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def build(self, compiler: str, *, cold: bool, expect: Sequence[int] | None, archs: str = SEVEN) -> Timed:
        """Times one build into an empty folder. With `cold`, the compile cache is emptied first.

        `expect` is how many cubins must be compiled, and how many must come from the cache.
        """
        target = {"sources": ["kernels/*.cu"], "include": ["include"], "compiler": compiler}
        self.write({"arch_matrix.yaml": json.dumps({"TORCH_CUDA_ARCH_LIST": archs, "targets": {"kernels": target}})})
        for folder in [self.root / "out", *([self.cache] if cold else [])]:
            shutil.rmtree(folder, ignore_errors=True)
        env = {"CI_BOT_CACHE_DIR": str(self.cache), "TORCH_CUDA_ARCH_LIST": archs}
        run = timed([*CI_BOT, "build", "--out", "out", "--json"], self.root, env)
        jobs = json.loads(run.stdout)["jobs"]
        counts = [sum(job[count] for job in jobs) for count in ("compiled", "cached")]
        assert expect is None or counts == list(expect), f"compiled and cached {counts}, not {expect}"
        return run
