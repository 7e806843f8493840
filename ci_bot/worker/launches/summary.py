"""Turns a test's launches into the two things that a job hands on: `launches.json`, and a part of its job result."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from ci_bot.binaries.kernel_key import kernel_key
from ci_bot.model.launches import LaunchedKernel, LaunchSummary
from ci_bot.worker.launches.records import LaunchRecord, LaunchShape

#: A run's job results are downloaded together and have a size limit. This keeps one job's part to a few megabytes.
MAX_KERNELS = 100_000
MAX_NAMED_KERNELS = 200
MAX_GAPS = 5
_MAX_NAME_CHARACTERS = 4096
#: Every architecture has this much shared memory for a block.
_SHARED_BYTES_EVERYWHERE = 48 << 10
#: The kernels of NVIDIA's libraries and of PyTorch. These choose their kernels by the GPU that they find.
_LIBRARY_KERNEL = re.compile(
    r"^nvjet_|^(?:sm\d+|maxwell|volta|turing|ampere|hopper)_|xmma|cublas|cudnn|cusparse|cusolver|curand|nccl|magma"
    r"|^_Z.*_fft|cutlass(?:3x)?_(?:sm)?\d+_|^_ZN2at|^_ZN\d+pytorch_flash|fmha_cutlass|^triton_(?:poi|red|per|tem|for)_"
)


def is_library_kernel(name: str) -> bool:
    return bool(_LIBRARY_KERNEL.search(name))


def summarize(record: LaunchRecord, built: Collection[str], gpu: int, mask: Callable[[str], str]) -> LaunchSummary:
    """`built` has the mangled names of the build's kernels."""
    built_keys, gaps = set(map(kernel_key, built)), tuple(map(mask, record.gaps[:MAX_GAPS]))
    if len(built_keys) > MAX_KERNELS:
        return LaunchSummary(gpu, gaps=(f"the build has more than {MAX_KERNELS:,} kernels. See launches.json.",))
    # Static kernels of different files can have one key.
    shapes, names = defaultdict[str, list[LaunchShape]](list), dict[str, str]()
    for name, tally in record.kernels.items():
        if (key := kernel_key(name)) in built_keys or not is_library_kernel(name):
            shapes[key] += tally.shapes
            names[key] = name
    kernels = [_largest_launch(key, own, is_built=key in built_keys) for key, own in shapes.items()]
    kernels.sort(key=lambda kernel: -kernel.shared_bytes)
    large = [kernel for kernel in kernels[:MAX_NAMED_KERNELS] if kernel.shared_bytes > _SHARED_BYTES_EVERYWHERE]
    named = [replace(kernel, name=mask(names[kernel.key])[:_MAX_NAME_CHARACTERS]) for kernel in large]
    launched = (*named, *(kernel for kernel in kernels[len(named) :] if kernel.is_built))
    return LaunchSummary(gpu, launched, tuple(sorted(built_keys - set(shapes))), gaps)


def _largest_launch(key: str, shapes: Sequence[LaunchShape], *, is_built: bool) -> LaunchedKernel:
    widest = max(shapes, key=lambda shape: (shape.threads, shape.registers))
    shared = max(shape.static_shared_bytes + shape.dynamic_shared_bytes for shape in shapes)
    return LaunchedKernel(key, widest.threads, widest.registers, shared, is_built)


def launches_data(record: LaunchRecord, built: Collection[str], readable: Mapping[str, str]) -> dict[str, object]:
    """The content of `launches.json`, which docs/launches.md describes."""
    built_keys, launched_keys = set(map(kernel_key, built)), set(map(kernel_key, record.kernels))
    unseen = {key: name for name in sorted(built) if (key := kernel_key(name)) not in launched_keys}
    return {
        "version": 1,
        "complete": not record.gaps,
        "gaps": record.gaps,
        "kernels": [
            {
                "name": readable[name],
                "symbol": name,
                "in_build": kernel_key(name) in built_keys,
                "launches": tally.shapes.total(),
                "tests": sorted(tally.tests),
                "shapes": [{**shape._asdict(), "launches": count} for shape, count in sorted(tally.shapes.items())],
            }
            for name, tally in sorted(record.kernels.items())
        ],
        "not_launched": None if record.gaps else [{"name": readable[name], "symbol": name} for name in unseen.values()],
    }
