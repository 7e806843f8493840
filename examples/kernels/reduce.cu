#include "warp.cuh"

// Adds values[0..count) to *total. Any grid will do; a block is a whole number of warps.
extern "C" __global__ void reduce_sum(const float* values, int count, float* total) {
  float sum = 0.0f;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    sum += values[i];
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}
