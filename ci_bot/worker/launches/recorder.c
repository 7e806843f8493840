// Counts and times the kernel launches of one process. The CUDA driver loads this library, because
// CUDA_INJECTION64_PATH names it, and calls InitializeInjection. The library finds `libcupti.so` and the folder
// `records` beside itself.
//
// Each process writes a file of its own there, which records.py reads. Its lines are:
//
//   launching          the process is about to make its first launch
//   text TEXT          the name of a kernel or a test. Texts are numbered from 0
//   shape NUMBERS      the fields of a `Shape`, and how many launches had it
//   lost WHY [DETAIL]  some launches are missing
//   end                the process has exited, and all that it recorded is above
//
// If a file named `timing` lies beside the library, there are three more kinds of line:
//
//   times NUMBERS      for the last shape: how many launches were timed, the sum of their nanoseconds and of their
//                      squares, the slowest after the first ten, and each of those ten
//   cubin SIZE ADLER   the driver has loaded a cubin with this size and this Adler-32 checksum
//   library PATH       the process had loaded this program or shared library when it exited
//
// The library runs inside someone's tests. So it prints nothing, handles no signal, keeps no file open, and never
// stops the process. Whatever goes wrong makes the record incomplete, and nothing else.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "cupti_abi.h"

enum {
  kBufferBytes = 1 << 20,
  // A test can give each launch a grid of its own. Past this many shapes, new ones are counted without their grid.
  kMostShapesWithGrid = 200000,
  kFirstLaunches = 10,
};

typedef struct {
  const char *characters;
  uint32_t number;
} Text;

// All that tells one launch from another. `kernel` and `test` are the numbers of texts.
typedef struct {
  uint32_t kernel, test, grid[3], block[3], cluster[3], registers, static_shared, dynamic_shared;
} Shape;

// In nanoseconds. The first launches are kept one by one, because they may be a warm-up.
typedef struct {
  unsigned long long count, sum, slowest_later, first[kFirstLaunches];
  double squares;
} Times;

// It has one `Times` if the process is timed, and none otherwise.
typedef struct {
  Shape shape;
  unsigned long long launches;
  Times times[];
} Tally;

// The driver numbers its calls. The launches from `first_call` on were made by this test.
typedef struct {
  uint32_t first_call;
  const Text *test;
} TestStart;

typedef struct {
  void *items;
  size_t count, room;
} List;

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
  CUPTI_FUNCTIONS(DECLARE)
} cupti;

static void *subscriber;
static char record_path[PATH_MAX];
static bool is_timing;
static atomic_bool is_forked_child, has_launched, has_ended, has_launched_late, is_out_of_memory, has_dropped;
static atomic_int open_captures;
static _Atomic(const Text *) current_test;

// Launches are counted twice, as the driver is called and as CUPTI's records arrive. If another user of CUPTI has
// taken the records or switched them off, the two counts show it.
static atomic_ullong kernels_called;
static atomic_uint last_graph_call;

// The lock guards all that follows it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long long kernels_recorded;
static uint32_t last_recorded_call;
static void *text_tree, *tally_tree;
static List texts, tallies, test_starts;

static bool append(List *list, const void *item, size_t size) {
  if (list->count == list->room) {
    void *larger = realloc(list->items, (2 * list->room + 64) * size);
    if (!larger) return false;
    list->items = larger;
    list->room = 2 * list->room + 64;
  }
  memcpy((char *)list->items + list->count++ * size, item, size);
  return true;
}

static int compare_texts(const void *a, const void *b) {
  return strcmp(((const Text *)a)->characters, ((const Text *)b)->characters);
}

static int compare_shapes(const void *a, const void *b) { return memcmp(a, b, sizeof(Shape)); }

// These two return NULL if memory has run out.
static const Text *find_or_add_text(const char *characters) {
  Text *const *found = tfind(&(Text){characters, 0}, &text_tree, compare_texts);
  if (found) return *found;
  Text *text = malloc(sizeof *text + strlen(characters) + 1);
  if (!text) return NULL;
  *text = (Text){strcpy((char *)(text + 1), characters), (uint32_t)texts.count};
  return append(&texts, &text, sizeof text) && tsearch(text, &text_tree, compare_texts) ? text : NULL;
}

static Tally *find_or_add_tally(Shape shape) {
  Tally *const *found = tfind(&shape, &tally_tree, compare_shapes);
  if (!found && tallies.count >= kMostShapesWithGrid) {
    memset(shape.grid, 0, sizeof shape.grid);
    found = tfind(&shape, &tally_tree, compare_shapes);
  }
  if (found) return *found;
  Tally *tally = calloc(1, sizeof *tally + is_timing * sizeof(Times));
  if (!tally) return NULL;
  tally->shape = shape;
  return append(&tallies, &tally, sizeof tally) && tsearch(tally, &tally_tree, compare_shapes) ? tally : NULL;
}

static void write_line(const char *words, const char *detail) {
  FILE *file = fopen(record_path, "ae");
  if (file) fprintf(file, "%s%s\n", words, detail);
  if (file && fclose(file) == 0) return;
  // An empty record would say that nothing was launched. This damages it, and needs no disk space or descriptor.
  if (truncate(record_path, 1) != 0) has_dropped = true;
}

// `getenv` can crash while another thread calls `setenv`, which frees the list of variables. pytest calls that for
// each test. So these two follow no pointer of the list until the system has shown that it can be read.
static bool has_environment_changed(void) {
  static _Thread_local uintptr_t last_hash;
  uintptr_t hash = 1;
  for (char *volatile *entry = environ; entry && *entry; ++entry) hash = hash * 1000003 + (uintptr_t)*entry;
  const bool has_changed = hash != last_hash;
  last_hash = hash;
  return has_changed;
}

static const char *running_test(void) {
  static const char kPrefix[] = "PYTEST_CURRENT_TEST=";
  char copy[sizeof kPrefix - 1], *variable;
  for (char *volatile *entry = environ; entry && (variable = *entry); ++entry) {
    const struct iovec to = {copy, sizeof copy}, from = {variable, sizeof copy};
    const ssize_t copied = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    // Some containers forbid that call.
    const bool is_readable = copied == sizeof copy || (copied < 0 && errno != EFAULT);
    if (is_readable && !strncmp(variable, kPrefix, sizeof copy)) return variable + sizeof copy;
  }
  return "";
}

// A launch's record arrives much later and on another thread, so the test is noted when the launch is made.
static void note_test(uint32_t call) {
  if (!has_environment_changed()) return;
  const char *name = running_test();
  const Text *current = current_test;
  if (current && !strcmp(current->characters, name)) return;
  pthread_mutex_lock(&lock);
  const TestStart start = {call, find_or_add_text(name)};
  if (start.test && append(&test_starts, &start, sizeof start)) current_test = start.test;
  else is_out_of_memory = true;
  pthread_mutex_unlock(&lock);
}

static const Text *test_of(uint32_t call) {
  const TestStart *starts = test_starts.items;
  size_t low = 0, high = test_starts.count;
  while (high - low > 1) {
    const size_t middle = (low + high) / 2;
    if (starts[middle].first_call <= call) low = middle;
    else high = middle;
  }
  return call && test_starts.count ? starts[low].test : find_or_add_text("");
}

static void before_launch(uint32_t call) {
  if (!has_launched && !atomic_exchange(&has_launched, true)) write_line("launching", "");
  if (has_ended && !atomic_exchange(&has_launched_late, true)) write_line("lost late", "");
  note_test(call);
}

static void close_capture(void) {
  int open = open_captures;
  while (open > 0 && !atomic_compare_exchange_weak(&open_captures, &open, open - 1)) {}
}

static void on_driver_call(uint32_t function, const DriverCall *call) {
  const bool is_entering = call->site == kEnteringCall, has_succeeded = !is_entering && *call->status == kSuccess;
#define CASE(name, number) case number:
  switch (function) {
    KERNEL_LAUNCHES(CASE)
      if (is_entering) before_launch(call->correlation_id);
      // A launch into a stream that is being captured only adds a node to a graph, and leaves no record.
      if (has_succeeded && !open_captures) ++kernels_called;
      break;
    GRAPH_LAUNCHES(CASE)
      if (is_entering) before_launch(call->correlation_id);
      if (has_succeeded) last_graph_call = call->correlation_id;
      break;
    CAPTURE_STARTS(CASE)
      if (is_entering) ++open_captures;
      else if (!has_succeeded) close_capture();
      break;
    CAPTURE_ENDS(CASE)
      if (!is_entering) close_capture();
      break;
  }
}

static void note_cubin(const Module *module) {
  enum { kModulus = 65521, kBytesBeforeOverflow = 5552 };
  uint32_t low = 1, high = 0;
  for (size_t done = 0; done < module->size; low %= kModulus, high %= kModulus) {
    const size_t end = module->size - done > kBytesBeforeOverflow ? done + kBytesBeforeOverflow : module->size;
    while (done < end) high += low += module->cubin[done++];
  }
  char numbers[40];
  snprintf(numbers, sizeof numbers, "%zu %u", module->size, high << 16 | low);
  write_line("cubin ", numbers);
}

static void on_event(void *user_data, uint32_t domain, uint32_t event, const void *details) {
  (void)user_data;
  if (is_forked_child) return;
  if (domain == kDriverDomain) on_driver_call(event, details);
  if (domain == kResourceDomain && event == kModuleLoaded) {
    const Module *module = ((const Resource *)details)->module;
    if (module && module->cubin) note_cubin(module);
  }
}

static void note_time(Times *times, const KernelRecord *record) {
  // A kernel that was still running at the exit has no end.
  if (!record->start_nanoseconds || record->end_nanoseconds <= record->start_nanoseconds) return;
  const uint64_t nanoseconds = record->end_nanoseconds - record->start_nanoseconds;
  if (times->count < kFirstLaunches) times->first[times->count] = nanoseconds;
  else if (nanoseconds > times->slowest_later) times->slowest_later = nanoseconds;
  ++times->count;
  times->sum += nanoseconds;
  times->squares += (double)nanoseconds * (double)nanoseconds;
}

static void count_launch(const KernelRecord *record) {
  if (!record->name) {
    has_dropped = true;
    return;
  }
  const Text *kernel = find_or_add_text(record->name), *test = test_of(record->correlation_id);
  Tally *tally = NULL;
  if (kernel && test) {
    Shape shape = {.kernel = kernel->number, .test = test->number, .registers = record->registers};
    shape.static_shared = (uint32_t)record->static_shared;
    shape.dynamic_shared = (uint32_t)record->dynamic_shared;
    memcpy(shape.grid, record->grid, sizeof shape.grid);
    memcpy(shape.block, record->block, sizeof shape.block);
    memcpy(shape.cluster, record->cluster, sizeof shape.cluster);
    tally = find_or_add_tally(shape);
  }
  if (tally) ++tally->launches;
  else is_out_of_memory = true;
  if (tally && is_timing) note_time(tally->times, record);
  if (!record->graph_node_id) ++kernels_recorded;
  // The GPU itself launches the body of a graph's conditional node, so that record names no call.
  const uint32_t call = record->correlation_id ? record->correlation_id : last_graph_call;
  if (call > last_recorded_call) last_recorded_call = call;
}

static void check_for_dropped_records(void *context, uint32_t stream) {
  size_t dropped = 0;
  if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) != kSuccess || dropped) has_dropped = true;
}

static void on_buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = malloc(kBufferBytes);
  *size = *buffer ? kBufferBytes : 0;
  *most_records = 0;
  if (!*buffer) is_out_of_memory = true;
}

static void on_buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  (void)size;
  if (is_forked_child) return;
  int status = kNoMoreRecords;
  for (KernelRecord *record = NULL; used && !(status = cupti.ActivityGetNextRecord(buffer, used, &record));) {
    if (record->kind != kConcurrentKernel) continue;
    pthread_mutex_lock(&lock);
    count_launch(record);
    pthread_mutex_unlock(&lock);
  }
  if (status != kNoMoreRecords) has_dropped = true;
  check_for_dropped_records(context, stream);
  free(buffer);
}

static void write_text(FILE *file, const char *kind, const char *text) {
  fputs(kind, file);
  for (; *text; ++text) fputc(*text == '\n' ? ' ' : *text, file);
  fputc('\n', file);
}

static void write_times(FILE *file, const Times *times) {
  fprintf(file, "times %llu %llu %.0f %llu", times->count, times->sum, times->squares, times->slowest_later);
  for (size_t i = 0; i < times->count && i < kFirstLaunches; ++i) fprintf(file, " %llu", times->first[i]);
  fputc('\n', file);
}

static int write_library(struct dl_phdr_info *library, size_t size, void *file) {
  (void)size;
  char path[PATH_MAX];
  // The program itself has no name here.
  if (realpath(library->dlpi_name[0] ? library->dlpi_name : "/proc/self/exe", path)) write_text(file, "library ", path);
  return 0;
}

static void write_tallies(FILE *file) {
  for (size_t i = 0; i < texts.count; ++i) write_text(file, "text ", ((Text **)texts.items)[i]->characters);
  for (size_t i = 0; i < tallies.count; ++i) {
    const Tally *tally = ((Tally **)tallies.items)[i];
    uint32_t fields[sizeof(Shape) / sizeof(uint32_t)];
    memcpy(fields, &tally->shape, sizeof fields);
    fputs("shape", file);
    for (size_t field = 0; field < sizeof fields / sizeof *fields; ++field) fprintf(file, " %u", fields[field]);
    fprintf(file, " %llu\n", tally->launches);
    if (is_timing) write_times(file, tally->times);
  }
}

#define NUMBER(name, number) number,
static const uint32_t kFollowed[] = {
  KERNEL_LAUNCHES(NUMBER) GRAPH_LAUNCHES(NUMBER) CAPTURE_STARTS(NUMBER) CAPTURE_ENDS(NUMBER)
};

static void at_exit(void) {
  if (is_forked_child) return;
  has_ended = true;
  uint32_t is_subscribed = 0;
  if (cupti.GetCallbackState(&is_subscribed, subscriber, kDriverDomain, kFollowed[0]) != kSuccess) is_subscribed = 0;
  if (is_subscribed) {
    // A forced flush does not wait for kernels that are still running, and gives their records too.
    if (cupti.ActivityFlushAll(kForcedFlush) != kSuccess) has_dropped = true;
    check_for_dropped_records(NULL, 0);
  }
  FILE *file = fopen(record_path, "ae");
  if (!file) return;
  if (is_timing) dl_iterate_phdr(write_library, file);
  pthread_mutex_lock(&lock);
  write_tallies(file);
  if (is_out_of_memory) fputs("lost memory\n", file);
  else if (has_dropped) fputs("lost dropped\n", file);
  else if (!is_subscribed || kernels_recorded < kernels_called || last_recorded_call < last_graph_call)
    fputs("lost taken\n", file);
  pthread_mutex_unlock(&lock);
  if (fflush(file) == 0 && !ferror(file)) fputs("end\n", file);
  fclose(file);
}

static void in_forked_child(void) { is_forked_child = true; }

// These two return NULL, or else what went wrong.
static const char *load_cupti(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
#define LOAD(name, ...) \
  if (!(*(void **)&cupti.name = dlsym(library, "cupti" #name))) return "it lacks cupti" #name;
  CUPTI_FUNCTIONS(LOAD)
  return NULL;
}

static const char *start_recording(void) {
  int status = cupti.Subscribe(&subscriber, on_event, NULL);
  if (status == kSuccess) {
    // An older CUPTI refuses the functions that are newer than itself. `at_exit` checks that it took the first.
    for (size_t i = 0; i < sizeof kFollowed / sizeof *kFollowed; ++i)
      cupti.EnableCallback(1, subscriber, kDriverDomain, kFollowed[i]);
    if (is_timing) cupti.EnableCallback(1, subscriber, kResourceDomain, kModuleLoaded);
    status = cupti.ActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled);
    if (status == kSuccess) status = cupti.ActivityEnable(kConcurrentKernel);
    if (status == kSuccess) return NULL;
    cupti.Unsubscribe(subscriber);
  }
  const char *name = "an unknown error";
  cupti.GetResultString(status, &name);
  return name;
}

// It always reports success, so that the driver starts whatever becomes of the recording.
__attribute__((visibility("default"))) int InitializeInjection(void) {
  Dl_info own;
  if (record_path[0] || !dladdr(record_path, &own) || !strrchr(own.dli_fname, '/')) return 1;
  const int folder_length = (int)(strrchr(own.dli_fname, '/') - own.dli_fname);
  char cupti_path[PATH_MAX], timing_path[PATH_MAX];
  snprintf(timing_path, sizeof timing_path, "%.*s/timing", folder_length, own.dli_fname);
  is_timing = access(timing_path, F_OK) == 0;
  snprintf(cupti_path, sizeof cupti_path, "%.*s/libcupti.so", folder_length, own.dli_fname);
  snprintf(record_path, sizeof record_path, "%.*s/records/XXXXXX", folder_length, own.dli_fname);
  const int file = mkstemp(record_path);
  if (file < 0) return 1;
  close(file);

  const char *error = load_cupti(cupti_path);
  if (!error) error = start_recording();
  if (error) {
    write_line("lost attach ", error);
  } else {
    // A child of `fork` inherits the tallies and the exit handler, but it cannot use its parent's CUDA.
    pthread_atfork(NULL, NULL, in_forked_child);
    atexit(at_exit);
  }
  return 1;
}
