// One warpgroup-wide product on Hopper's tensor cores. `wgmma` exists for 9.0a alone: plain 9.0 does not compile.

constexpr int kM = 64, kN = 8, kK = 8;
constexpr int kThreads = 128;

// wgmma reads shared memory as core matrices of 8 rows by 16 bytes, each in one piece.
constexpr int kCoreRows = 8, kCoreColumns = 4;
using CoreMatrix = float[kCoreRows][kCoreColumns];
using Band = CoreMatrix[kK / kCoreColumns];

__device__ void stage(Band* bands, const float* matrix, int rows) {
  for (int i = threadIdx.x; i < rows * kK; i += kThreads) {
    const int row = i / kK, column = i % kK;
    bands[row / kCoreRows][column / kCoreColumns][row % kCoreRows][column % kCoreColumns] = matrix[i];
  }
}

// A matrix's address, and the steps between its core matrices along K and along the rows, in units of 16 bytes.
__device__ unsigned long long describe(const Band* bands) {
  const unsigned long long address = __cvta_generic_to_shared(bands) & 0x3ffff;
  return address / 16 | sizeof(CoreMatrix) / 16 << 16 | sizeof(Band) / 16 << 32;
}

// c = a * transpose(b) in TF32, row-major: a is 64 x 8, b is 8 x 8. Launch one block of 128 threads.
extern "C" __global__ void __launch_bounds__(kThreads) wgmma_product(const float* a, const float* b, float* c) {
  __shared__ alignas(128) Band a_bands[kM / kCoreRows];
  __shared__ alignas(128) Band b_bands[kN / kCoreRows];
  stage(a_bands, a, kM);
  stage(b_bands, b, kN);
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();

  float d[4] = {};
  asm volatile(
      "wgmma.fence.sync.aligned;\n"
      "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%0, %1, %2, %3}, %4, %5, 1, 1, 1;\n"
      "wgmma.commit_group.sync.aligned;\n"
      "wgmma.wait_group.sync.aligned 0;\n"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(describe(a_bands)), "l"(describe(b_bands))
      : "memory");

  // Each warp holds 16 rows. A thread has two neighbouring columns, in two rows that are 8 apart.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = warp * 16 + lane / 4, column = lane % 4 * 2;
  for (int i = 0; i < 4; ++i) c[(row + i / 2 * 8) * kN + column + i % 2] = d[i];
}
