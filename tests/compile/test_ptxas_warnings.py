"""ptxas's warnings reach the job's result, although it prints the worst of them as "info"."""

from ci_bot.compile.ptxas_warnings import MAX_WARNINGS, PtxasWarnings
from tests.support.project import kernel

#: The call between the `wgmma` instructions keeps them from overlapping.
SERIALIZED = r"""
#ifndef __CUDACC_RTC__
#include <cstdio>
#endif
__global__ void gemm(float* x, unsigned long long a, unsigned long long b, int n) {
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;");
  for (int i = 0; i < n; i++) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a), "l"(b));
    printf("%d\n", i);
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  x[0] = d[0] + d[1] + d[2] + d[3];
}
"""


def test_serialized_wgmma_is_a_warning_from_the_cache_too(either):
    either.write({"k.cu": SERIALIZED, "quiet.cu": kernel()})
    for counts in ((2, 0), (0, 2)):
        built = either.build("9.0a")
        (warning,) = built.warnings
        assert (built.counts, warning.path) == (counts, "k.cu")
        assert "Potential Performance Loss: wgmma.mma_async instructions are serialized" in warning.message
        assert "in the function 'gemm(float*, " in warning.message
        assert ("are serialized" in built.log, "registers, used" in built.log) == (True, False)


def test_kernels_and_variants_share_a_warning(either):
    source = "".join(f"__global__ void __launch_bounds__(1024, 8) {name}() {{}}\n" for name in "ab")
    (warning,) = either.write({"k.cu": source}).build(variants={"N": ["1", "2"]}).warnings
    assert warning.message.endswith("() is out of range. .minnctapersm will be ignored (and in 1 other function)")


def test_other_warnings_do_not_crowd_out_a_loss_of_performance():
    warnings = PtxasWarnings()
    for number in range(2 * MAX_WARNINGS):
        warnings.read("ptxas warning : Stack size cannot be statically determined", f"{number}.cu")
    warnings.read("ptxas info    : (C7508) Potential Performance Loss: 'setmaxnreg' ignored", "last.cu")
    *_, last, more = warnings.problems()
    assert (last.path, more.message) == ("last.cu", "ptxas has more warnings. See the log.")
