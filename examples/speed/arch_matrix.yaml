TORCH_CUDA_ARCH_LIST: "9.0"

targets:
  layer:
    inputs: [layer.cu]
    command: nvcc -shared -Xcompiler -fPIC -arch=compute_$CI_BOT_SM -code=sm_$CI_BOT_SM layer.cu -o liblayer.so
    outputs: liblayer.so
  speed:
    needs: layer
    inputs: [benchmark.py]
    bench: python3 benchmark.py "$CI_BOT_IN"/liblayer.so
    max_slowdown: 2%
