#pragma once

constexpr int kWarpSize = 32;

// The sum of `value` over the warp, in lane 0.
__device__ inline float warp_sum(float value) {
  for (int offset = kWarpSize / 2; offset > 0; offset /= 2) {
    value += __shfl_down_sync(0xffffffff, value, offset);
  }
  return value;
}

// The sum of `value` over a block of whole warps, in thread 0.
__device__ inline float block_sum(float value) {
  __shared__ float of_warp[kWarpSize];
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  value = warp_sum(value);
  if (lane == 0) of_warp[warp] = value;
  __syncthreads();
  return warp == 0 ? warp_sum(lane < blockDim.x / kWarpSize ? of_warp[lane] : 0.0f) : 0.0f;
}
