// One layer of a small network. Its kernels differ in what limits their speed: memory, arithmetic or the launch itself.
constexpr int kWidth = 1024, kThreads = 256, kTile = 64, kEach = 4, kDepth = 16;
constexpr int kTerms = 400;

__global__ void normalize(const float* in, float* out) {
  __shared__ float sums[kThreads / 32];
  const int row = blockIdx.x * kWidth;
  float sum = 0;
  for (int i = threadIdx.x; i < kWidth; i += kThreads) sum += in[row + i] * in[row + i];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 1e-6f;
  for (const float part : sums) sum += part;
  for (int i = threadIdx.x; i < kWidth; i += kThreads) out[row + i] = in[row + i] * rsqrtf(sum / kWidth);
}

__global__ void __launch_bounds__(kThreads) matmul(const float* a, const float* b, float* c) {
  __shared__ float a_tile[kDepth][kTile + 4], b_tile[kDepth][kTile];
  const int top = blockIdx.y * kTile, left = blockIdx.x * kTile;
  const int row = threadIdx.x / 16 * kEach, column = threadIdx.x % 16 * kEach;
  float sums[kEach][kEach] = {};
  for (int start = 0; start < kWidth; start += kDepth) {
    for (int i = threadIdx.x; i < kTile * kDepth; i += kThreads) {
      a_tile[i % kDepth][i / kDepth] = a[(top + i / kDepth) * kWidth + start + i % kDepth];
      b_tile[i / kTile][i % kTile] = b[(start + i / kTile) * kWidth + left + i % kTile];
    }
    __syncthreads();
    for (int k = 0; k < kDepth; ++k)
      for (int y = 0; y < kEach; ++y)
        for (int x = 0; x < kEach; ++x) sums[y][x] += a_tile[k][row + y] * b_tile[k][column + x];
    __syncthreads();
  }
  for (int y = 0; y < kEach; ++y)
    for (int x = 0; x < kEach; ++x) c[(top + row + y) * kWidth + left + column + x] = sums[y][x];
}

__global__ void activate(float* values) {
  float& value = values[blockIdx.x * kThreads + threadIdx.x];
  const float x = value;
  float series = 1;
#pragma unroll
  for (int term = 0; term < kTerms; ++term) series = series * x + 0.001f;
  value = series;
}

__global__ void add(const float* in, float* out) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  out[i] += in[i];
}

__global__ void count_step(int* steps) { ++*steps; }

extern "C" int run_layer(int rows, int steps) {
  const int size = rows * kWidth;
  float* memory;
  if (const int error = cudaMalloc(&memory, (3 * size + kWidth * kWidth + 1) * sizeof(float))) return error;
  float *state = memory, *normal = state + size, *product = normal + size, *weights = product + size;
  cudaMemset(memory, 0x30, (3 * size + kWidth * kWidth) * sizeof(float));
  for (int step = 0; step < steps; ++step) {
    normalize<<<rows, kThreads>>>(state, normal);
    matmul<<<dim3(kWidth / kTile, rows / kTile), kThreads>>>(normal, weights, product);
    activate<<<size / kThreads, kThreads>>>(product);
    add<<<size / kThreads, kThreads>>>(product, state);
    count_step<<<1, 1>>>(reinterpret_cast<int*>(weights + kWidth * kWidth));
  }
  cudaDeviceSynchronize();
  cudaFree(memory);
  return cudaGetLastError();
}
