"""`arch_flags` gives some architectures more flags."""

import pytest

from ci_bot.errors import InputError
from tests.matrix.planning import jobs_of, matrix_text
from tests.worker.rig import Rig

SOURCE = 'extern "C" __global__ void NAME(float* x) { x[0] = 1; }\n'


@pytest.mark.parametrize("keys", ["compiler: nvrtc", "compiler: nvcc", "compiler: nvrtc, per_arch: false"])
def test_each_architecture_gets_the_flags_of_its_ranges_and_the_cache_knows(project, tmp_path, keys):
    rig = Rig(project.write({"k.cu": SOURCE}), tmp_path)
    for name in ("hopper", "newer"):
        ranges = f"{{'<9.0': -DNAME=ampere, '>=9.0': [-DNAME={name}], '>=10.0': --no-such-flag}}"
        results = rig.run(f"k: {{sources: k.cu, arch_flags: {ranges}, {keys}}}", archs="8.0;9.0a")
        built = {image.arch.sm: image.kernels[0].name for result in results for image in result.images}
        assert built == {"sm_80": "ampere", "sm_90a": name}


def fingerprints(ranges):
    return [job.fingerprint for job in jobs_of(matrix_text(f"k: {{sources: a.cu, arch_flags: {ranges}}}")).values()]


def test_a_range_is_in_the_fingerprints_of_its_own_jobs_alone():
    (ampere, hopper), (same, other) = fingerprints("{'>=9.0': -DA}"), fingerprints("{'>=9.0': -DB}")
    assert (ampere == same, hopper == other) == (True, False)


def test_the_order_of_the_ranges_is_in_the_fingerprint():
    assert fingerprints("{'>=8.0': -O0, '>=9.0': -O3}")[1] != fingerprints("{'>=9.0': -O3, '>=8.0': -O0}")[1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("sources: a.cu, arch_flags: {hopper: -DA}", "is not a range"),
        ("sources: a.cu, arch_flags: {'': -DA}", "is not a range"),
        ("sources: a.cu, arch_flags: {'>=9.0': -arch=sm_90}", "picks an architecture"),
        ("command: make, arch_flags: {'>=9.0': -DA}", "applies to `sources` only"),
    ],
)
def test_mistakes(keys, cause):
    with pytest.raises(InputError, match=cause):
        jobs_of(matrix_text(f"k: {{{keys}}}"))
