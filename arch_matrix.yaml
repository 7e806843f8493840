# yaml-language-server: $schema=config/arch_matrix.schema.json
# This repository's own matrix, over examples/. `make demo` runs it.
version: 1
TORCH_CUDA_ARCH_LIST: "8.0;9.0a;12.0+PTX"
tiers:
  nightly: "Turing;Ampere;Ada;9.0a;10.0a;12.0+PTX"

targets:
  nvcc: &portable
    sources: [examples/kernels/reduce.cu, examples/kernels/matmul.cu]
    budgets: {registers: 64, spill_bytes: 0}
    inputs: [examples/kernels, examples/checks]
    test: python3 examples/checks/run.py "$CI_BOT_OUT"
    if_no_gpu: build
    timeout_minutes: 10
  nvrtc:
    <<: *portable
    compiler: nvrtc
  hopper-nvcc: &hopper
    <<: *portable
    sources: examples/kernels/wgmma.cu
    archs: "9.0a"
  hopper-nvrtc:
    <<: *hopper
    compiler: nvrtc
