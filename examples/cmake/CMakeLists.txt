# CMake takes its architectures from CUDAARCHS, which every job sets.
# Setting CMAKE_CUDA_ARCHITECTURES here would override it.
cmake_minimum_required(VERSION 3.20)
project(saxpy LANGUAGES CUDA)

add_library(saxpy SHARED saxpy.cu)
