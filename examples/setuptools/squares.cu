#include <Python.h>

__device__ unsigned long long total;

__global__ void add_squares(unsigned count) {
  const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(&total, i * i);
}

// squares.sum_below(n) is the sum of i * i for 0 <= i < n.
static PyObject* sum_below(PyObject*, PyObject* arguments) {
  unsigned count;
  if (!PyArg_ParseTuple(arguments, "I", &count)) return nullptr;
  unsigned long long sum = 0;
  cudaMemcpyToSymbol(total, &sum, sizeof sum);
  add_squares<<<count / 256 + 1, 256>>>(count);
  cudaMemcpyFromSymbol(&sum, total, sizeof sum);
  if (const cudaError_t error = cudaGetLastError()) return PyErr_Format(PyExc_RuntimeError, "%s", cudaGetErrorName(error));
  return PyLong_FromUnsignedLongLong(sum);
}

static PyMethodDef methods[] = {{"sum_below", sum_below, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "squares", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_squares() { return PyModule_Create(&definition); }
