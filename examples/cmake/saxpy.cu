__global__ void saxpy_kernel(float a, const float* x, float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

// y += a * x, for arrays on the GPU. Returns a cudaError_t.
extern "C" int saxpy(float a, const float* x, float* y, int count) {
  saxpy_kernel<<<(count + 255) / 256, 256>>>(a, x, y, count);
  return cudaGetLastError();
}
