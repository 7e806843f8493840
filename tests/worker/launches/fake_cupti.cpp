// A stand-in for libcupti.so, for machines without a GPU and for faults that the real one does not have on demand.
// It is written against NVIDIA's own headers, and holds the recorder's cupti_abi.h to them.
#include <cupti.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

#include "cupti_abi.h"

using Record = CUpti_ActivityKernel11;

#define SAME(ours, theirs) static_assert(int(ours) == int(theirs));
SAME(kSuccess, CUPTI_SUCCESS)
SAME(kSuccess, CUDA_SUCCESS)
SAME(kNoMoreRecords, CUPTI_ERROR_MAX_LIMIT_REACHED)
SAME(kDriverDomain, CUPTI_CB_DOMAIN_DRIVER_API)
SAME(kResourceDomain, CUPTI_CB_DOMAIN_RESOURCE)
SAME(kModuleLoaded, CUPTI_CBID_RESOURCE_MODULE_LOADED)
SAME(kEnteringCall, CUPTI_API_ENTER)
SAME(kConcurrentKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
#define SAME_FUNCTION(name, number) SAME(number, CUPTI_DRIVER_TRACE_CBID_##name)
KERNEL_LAUNCHES(SAME_FUNCTION) GRAPH_LAUNCHES(SAME_FUNCTION) CAPTURE_STARTS(SAME_FUNCTION) CAPTURE_ENDS(SAME_FUNCTION)
#define IN_CALL(ours, theirs) SAME(offsetof(DriverCall, ours), offsetof(CUpti_CallbackData, theirs))
IN_CALL(site, callbackSite) IN_CALL(status, functionReturnValue) IN_CALL(correlation_id, correlationId)
SAME(offsetof(Resource, module), offsetof(CUpti_ResourceData, resourceDescriptor))
SAME(offsetof(Module, size), offsetof(CUpti_ModuleResourceData, cubinSize))
SAME(offsetof(Module, cubin), offsetof(CUpti_ModuleResourceData, pCubin))
#define IN_RECORD(ours, theirs)                                     \
  SAME(offsetof(KernelRecord, ours), offsetof(Record, theirs))      \
  SAME(offsetof(KernelRecord, ours), offsetof(CUpti_ActivityKernel8, theirs))
IN_RECORD(kind, kind) IN_RECORD(registers, registersPerThread) IN_RECORD(name, name)
IN_RECORD(start_nanoseconds, start) IN_RECORD(end_nanoseconds, end)
IN_RECORD(grid, gridX) IN_RECORD(block, blockX) IN_RECORD(cluster, clusterX)
IN_RECORD(static_shared, staticSharedMemory) IN_RECORD(dynamic_shared, dynamicSharedMemory)
IN_RECORD(correlation_id, correlationId) IN_RECORD(graph_node_id, graphNodeId)

namespace {

CUpti_CallbackFunc on_call;
CUpti_BuffersCallbackRequestFunc on_wanted;
CUpti_BuffersCallbackCompleteFunc on_filled;
bool followed[CUPTI_DRIVER_TRACE_CBID_SIZE], follows_modules, is_enabled, is_capturing;
uint64_t nanoseconds = 1000;
std::atomic<uint32_t> calls;
std::atomic<size_t> dropped;

std::mutex& lock = *new std::mutex;
std::set<std::string>& names = *new std::set<std::string>;
uint8_t* buffer;
size_t size, used;

void flush() {
  if (buffer) on_filled(nullptr, 0, buffer, size, used);
  buffer = nullptr, used = 0;
}

void add(const Record& record) {
  const std::lock_guard held(lock);
  if (used + sizeof record > size) flush();
  size_t most;
  if (!buffer) on_wanted(&buffer, &size, &most);
  memcpy(buffer + used, &record, sizeof record);
  used += sizeof record;
}

uint32_t call(CUpti_CallbackId function, CUresult status) {
  CUpti_CallbackData data = {};
  data.correlationId = ++calls, data.functionReturnValue = &status;
  for (const CUpti_ApiCallbackSite site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    if (followed[function]) on_call(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, function, &data);
  }
  return data.correlationId;
}

}  // namespace

extern "C" {

// Makes `count` launches, whose grids go from 1 to `grids` in turn. The driver refuses more than 1024 threads.
void fake_launch(const char* name, int count, int grids, int threads, int dynamic_shared, bool as_graph) {
  Record record = {};
  {
    const std::lock_guard held(lock);
    record.name = names.insert(name).first->c_str();
  }
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, record.registersPerThread = 32, record.graphNodeId = as_graph;
  record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
  record.start = 1, record.end = nanoseconds ? 1 + nanoseconds : 0;
  record.blockX = threads, record.staticSharedMemory = 16, record.dynamicSharedMemory = dynamic_shared;
  const auto function = as_graph ? CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch : CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
  for (int i = 0; i < count; ++i) {
    record.gridX = 1 + i % grids;
    record.correlationId = call(function, threads > 1024 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
    if (is_enabled && !is_capturing && threads <= 1024) add(record);
  }
}

void fake_capture(bool begins) {
  is_capturing = begins;
  call(begins ? CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2 : CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, {});
}

// The later launches take this long. With 0 they never end.
void fake_time(uint64_t each) { nanoseconds = each; }

void fake_load(const char* cubin, size_t bytes) {
  CUpti_ModuleResourceData module = {1, bytes, cubin};
  CUpti_ResourceData resource = {};
  resource.resourceDescriptor = &module;
  if (follows_modules) on_call(nullptr, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
}

void fake_drop() { ++dropped; }
void fake_launch_at_exit() { atexit([] { fake_launch("late", 1, 1, 32, 0, false); }); }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
  if (on_call) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return on_call = callback, CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return cuptiFinalize(); }
CUptiResult cuptiFinalize() { return memset(followed, 0, sizeof followed), is_enabled = false, CUPTI_SUCCESS; }
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return (domain == CUPTI_CB_DOMAIN_RESOURCE ? follows_modules : followed[id]) = on, CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackState(uint32_t* state, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId id) {
  return *state = followed[id], CUPTI_SUCCESS;
}
CUptiResult cuptiGetResultString(CUptiResult, const char** name) {
  return *name = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED", CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc a, CUpti_BuffersCallbackCompleteFunc b) {
  return on_wanted = a, on_filled = b, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return is_enabled = true, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return is_enabled = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNextRecord(uint8_t* start, size_t valid, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : start;
  if (next >= start + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(next), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return *count = dropped.exchange(0), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  const std::lock_guard held(lock);
  return flush(), CUPTI_SUCCESS;
}
}
