// A stand-in for libcuda.so.1, for machines without a GPU and for faults that a real one does not have on demand.
//   FAKE_GPUS     the architectures of its GPUs, such as "90 90"
//   FAKE_CUDA     the CUDA release that it supports, such as 13000
//   FAKE_TROUBLE  a file. While it exists, its one word says what goes wrong
//   FAKE_LOADS    a file that gets a line for each cubin that is loaded
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

enum Status { kSuccess, kOutOfMemory, kNoDevice, kInvalidImage, kUnsupportedPtx, kUnknown };
const char* const kNames[] = {"CUDA_SUCCESS", "CUDA_ERROR_OUT_OF_MEMORY", "CUDA_ERROR_NO_DEVICE",
                              "CUDA_ERROR_INVALID_IMAGE", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
                              "CUDA_ERROR_UNKNOWN"};

std::vector<int> gpus;

bool trouble(const char* word) {
  std::string found;
  std::ifstream(getenv("FAKE_TROUBLE")) >> found;
  return found == word;
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
  if (trouble("hangs")) pause();
  if (trouble("crashes")) abort();
  std::vector<int> all;
  std::istringstream archs(getenv("FAKE_GPUS"));
  for (int arch; archs >> arch;) all.push_back(arch);
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) gpus = all;
  for (; visible && *visible; ++visible) {
    if (*visible != ',') gpus.push_back(all.at(*visible - '0'));
  }
  return gpus.empty() ? kNoDevice : kSuccess;
}

int cuModuleLoadData(void**, const char* image) {
  if (strstr(image, "sum_of_squares")) return kSuccess;
  if (memcmp(image, "\177ELF", 4)) return trouble("refuses-code") ? kUnsupportedPtx : kSuccess;
  if (trouble("falls-off-the-bus")) return kUnknown;
  if (trouble("crashes-on-code")) abort();
  std::ofstream(getenv("FAKE_LOADS"), std::ios::app) << "cubin\n";
  return trouble("refuses-code") ? kInvalidImage : kSuccess;
}

int cuDriverGetVersion(int* version) { return *version = atoi(getenv("FAKE_CUDA")), kSuccess; }
int cuDeviceGetCount(int* count) { return *count = gpus.size(), kSuccess; }
int cuDeviceGet(int* device, int index) { return *device = index, kSuccess; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Fake GPU"), kSuccess; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  return *value = which == 75 ? gpus[device] / 10 : gpus[device] % 10, kSuccess;
}
int cuGetErrorName(int status, const char** name) { return *name = kNames[status], kSuccess; }
int cuDevicePrimaryCtxRetain() { return trouble("is-full") ? kOutOfMemory : kSuccess; }
int cuMemcpyDtoH_v2(unsigned* total) { return *total = trouble("miscounts") ? 7 : 10416, kSuccess; }
int cuDeviceGetUuid_v2(char* uuid) { return memset(uuid, 0xab, 16), kSuccess; }
int cuCtxSetCurrent() { return kSuccess; }
int cuModuleGetFunction() { return kSuccess; }
int cuModuleUnload() { return kSuccess; }
int cuMemAlloc_v2() { return kSuccess; }
int cuMemcpyHtoD_v2() { return kSuccess; }
int cuLaunchKernel() { return kSuccess; }

// The same library stands in for libnvidia-ml.so.1.
int nvmlInit_v2() { return trouble("has-no-nvml") ? 9 : 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid) { return strcmp(uuid, "GPU-abababab-abab-abab-abab-abababababab") != 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void*, unsigned* count, unsigned* first_pid) {
  return *count = trouble("is-shared"), *first_pid = 4242, 0;
}
int nvmlDeviceGetUtilizationRates(void*, unsigned* percent) { return *percent = trouble("is-busy") ? 97 : 1, 0; }
}
