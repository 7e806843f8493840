// The few parts of CUPTI's interface that the recorder uses. They are the same from CUDA 11.8 on.
//
// NVIDIA's own headers need those of a whole toolkit, which a container that only runs tests does not have. A test
// holds each number and offset here to those headers.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
  kSuccess = 0,
  kNoMoreRecords = 12,
  kDriverDomain = 1,
  kResourceDomain = 3,
  kModuleLoaded = 6,
  kEnteringCall = 0,
  kConcurrentKernel = 10,
  kForcedFlush = 1,
};

// The driver's functions that the recorder follows. Most have a second form for per-thread default streams.
#define KERNEL_LAUNCHES(X)                                                                       \
  X(cuLaunch, 115) X(cuLaunchGrid, 116) X(cuLaunchGridAsync, 117)                                \
  X(cuLaunchKernel, 307) X(cuLaunchKernel_ptsz, 442)                                             \
  X(cuLaunchKernelEx, 652) X(cuLaunchKernelEx_ptsz, 653)                                         \
  X(cuLaunchCooperativeKernel, 477) X(cuLaunchCooperativeKernel_ptsz, 478)                       \
  X(cuLaunchCooperativeKernelMultiDevice, 480)
#define GRAPH_LAUNCHES(X) X(cuGraphLaunch, 514) X(cuGraphLaunch_ptsz, 515)
#define CAPTURE_STARTS(X)                                                                        \
  X(cuStreamBeginCapture, 495) X(cuStreamBeginCapture_ptsz, 496)                                 \
  X(cuStreamBeginCapture_v2, 539) X(cuStreamBeginCapture_v2_ptsz, 540)                           \
  X(cuStreamBeginCaptureToGraph, 720) X(cuStreamBeginCaptureToGraph_ptsz, 721)
#define CAPTURE_ENDS(X) X(cuStreamEndCapture, 497) X(cuStreamEndCapture_ptsz, 498)

// The start of CUpti_CallbackData.
typedef struct {
  uint32_t site;
  const char *function_name;
  const void *parameters;
  const int *status;
  const char *symbol_name;
  void *context;
  uint32_t context_id;
  uint64_t *correlation_data;
  uint32_t correlation_id;
} DriverCall;

// CUpti_ModuleResourceData, and the CUpti_ResourceData that points to it.
typedef struct {
  uint32_t id;
  size_t size;
  const uint8_t *cubin;
} Module;

typedef struct {
  void *context, *stream;
  const Module *module;
} Resource;

// The start of CUpti_ActivityKernel8. Its successors only add to its end.
typedef struct {
  uint32_t kind;
  uint8_t unused_1[2];
  uint16_t registers;
  uint8_t unused_2[8];
  uint64_t start_nanoseconds, end_nanoseconds;
  uint8_t unused_3[20];
  int32_t grid[3], block[3], static_shared, dynamic_shared;
  uint8_t unused_4[8];
  uint32_t correlation_id;
  uint8_t unused_5[8];
  const char *name;
  uint8_t unused_6[32];
  uint64_t graph_node_id;
  uint8_t unused_7[24];
  uint32_t cluster[3];
} KernelRecord;

typedef void OnEvent(void *user_data, uint32_t domain, uint32_t event, const void *details);
typedef void OnBufferWanted(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void OnBufferFilled(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

// Each function's name without its "cupti", and its parameters. All return kSuccess or an error.
#define CUPTI_FUNCTIONS(X)                                                                       \
  X(Subscribe, void **subscriber, OnEvent *, void *user_data)                                    \
  X(Unsubscribe, void *subscriber)                                                               \
  X(EnableCallback, uint32_t enable, void *subscriber, uint32_t domain, uint32_t function)       \
  X(GetCallbackState, uint32_t *enabled, void *subscriber, uint32_t domain, uint32_t function)   \
  X(GetResultString, int result, const char **name)                                              \
  X(ActivityRegisterCallbacks, OnBufferWanted *, OnBufferFilled *)                               \
  X(ActivityEnable, uint32_t kind)                                                               \
  X(ActivityGetNextRecord, uint8_t *buffer, size_t used, KernelRecord **record)                  \
  X(ActivityGetNumDroppedRecords, void *context, uint32_t stream, size_t *dropped)               \
  X(ActivityFlushAll, uint32_t flag)
