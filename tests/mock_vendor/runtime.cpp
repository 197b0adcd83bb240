// A strict stand-in for libamdhip64 (with -DMOCK_HIP) or for the CUDA runtime.
//
// It loads the real device code of a build for a GPU, checks each registration, symbol, stream and
// launch against that, and refuses what the vendor refuses. HIP's behaviour follows the source of
// ROCm/clr, and CUDA's the Runtime API's documentation. Transfers are done at once. Kernels are
// logged to stderr, and never run.
//
// MOCK_ROCM=602 says which ROCm this is. A kernel with `crash` in its name faults. That shows at the
// next wait, or with MOCK_FAULTS_AT_ONCE set, at the next call.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <cstdio>
#include <set>

#include "code_object.h"

namespace recorder {
#include "../../runtime-device/c/arena.h"
}

#ifdef MOCK_HIP
const bool IS_HIP = true;
#define API(name) extern "C" int hip##name
#define FOR_THE_COMPILER(result, name) extern "C" result __hip##name
#else
const bool IS_HIP = false;
#define API(name) extern "C" int cuda##name
#define FOR_THE_COMPILER(result, name) extern "C" result __cuda##name
#endif

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  INVALID_CONFIGURATION = 9,
  INVALID_SYMBOL = 13,
  INVALID_DEVICE_FUNCTION = 98,
  INVALID_DEVICE = 101,
  INVALID_HANDLE = 400,
  ILLEGAL_ADDRESS = 700,
  ALREADY_REGISTERED = 712,
  LAUNCH_FAILURE = 719,
};

struct Dim3 {
  unsigned x, y, z;
};
struct Registered {
  CodeObject* code;
  std::string name;
  char* address = nullptr;
};
// Memory that the device can reach, and the host's address for it.
struct Region {
  char* host;
  size_t size;
  bool is_registered;
};
struct Configuration {
  Dim3 grid, block;
  size_t shared_bytes;
  void* stream;
};

// It is used from other libraries' constructors, and after all destructors.
struct State {
  std::map<const void*, Registered> kernels, variables;
  std::set<const void*> functions, streams, events;
  std::map<char*, Region> regions;
  Configuration configuration;
  bool has_crashed = false, is_fault_known = false;
};
static State& state() {
  static State* state = new State;
  return *state;
}
static thread_local int last_error;

static int rocm_version() { return getenv("MOCK_ROCM") ? atoi(getenv("MOCK_ROCM")) : 700; }

[[noreturn]] static void abort_as_rocm_does(const std::string& why) {
  fprintf(stderr, "mock: aborted: %s\n", why.c_str());
  abort();
}

// Before ROCm 7, `HIP_RETURN` stores every status, and not only failures.
static int finish(int status) {
  if (state().is_fault_known) status = ILLEGAL_ADDRESS;
  if (status != SUCCESS || (IS_HIP && rocm_version() < 700)) last_error = status;
  return status;
}

static int refuse(Status status, const std::string& why) {
  if (!state().is_fault_known) fprintf(stderr, "mock: refused: %s\n", why.c_str());
  return finish(status);
}

static void let_any_fault_show() {
  if (!state().has_crashed) return;
  if (!IS_HIP) {
    state().is_fault_known = true;
    return;
  }
  pthread_t handler;
  pthread_create(&handler, nullptr, [](void*) -> void* { abort_as_rocm_does("memory access fault"); }, nullptr);
  pthread_join(handler, nullptr);
}

// Errors and devices.

API(GetLastError)() {
  int error = last_error;
  last_error = SUCCESS;
  return error;
}
API(PeekAtLastError)() { return last_error; }
API(GetDevice)(int* device) { return *device = 0, finish(SUCCESS); }
API(SetDevice)(int device) { return finish(device == 0 ? SUCCESS : INVALID_DEVICE); }
API(MemGetInfo)(size_t* free, size_t* total) { return *free = *total = size_t(4) << 30, finish(SUCCESS); }

// Memory.

static char* reserve(size_t size, int protection) {
  return (char*)mmap(nullptr, size + 1, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static char* allocate(size_t size) {
  char* start = reserve(size, PROT_READ | PROT_WRITE);
  state().regions[start] = {start, size, false};
  return start;
}

// Null unless all the bytes are in one region.
static const std::pair<char* const, Region>* region_of(const void* address, size_t size) {
  auto after = state().regions.upper_bound((char*)address);
  if (after == state().regions.begin()) return nullptr;
  auto& region = *--after;
  return (char*)address + size <= region.first + region.second.size ? &region : nullptr;
}

static char* on_the_host(const void* address, size_t size) {
  auto region = region_of(address, size);
  return region ? region->second.host + ((char*)address - region->first) : nullptr;
}

static std::map<char*, char*>& device_addresses() {
  static auto* addresses = new std::map<char*, char*>;
  return *addresses;
}

API(Malloc)(void** out, size_t size) { return *out = allocate(size), finish(SUCCESS); }
API(Free)(char* start) {
  let_any_fault_show();
  if (start && !state().regions.erase(start)) return refuse(INVALID_VALUE, "a free of no allocation");
  return finish(SUCCESS);
}
API(FreeAsync)(char* start, void*) { return finish(state().regions.erase(start) ? SUCCESS : INVALID_VALUE); }

// `ihipHostRegister` maps the memory at a second address, and takes either in later calls.
API(HostRegister)(char* start, size_t size, unsigned flags) {
  if (!start || !size || flags > 15) return refuse(INVALID_VALUE, "a registration's arguments");
  if (region_of(start, 1)) return refuse(ALREADY_REGISTERED, "a second registration");
  char* mapped = IS_HIP ? reserve(size, PROT_NONE) : start;
  state().regions[start] = state().regions[mapped] = {start, size, true};
  device_addresses()[start] = mapped;
  return finish(SUCCESS);
}
API(HostUnregister)(char* start) {
  if (!device_addresses().count(start)) return refuse(INVALID_VALUE, "unregistering other memory");
  state().regions.erase(start);
  state().regions.erase(device_addresses()[start]);
  device_addresses().erase(start);
  return finish(SUCCESS);
}
API(HostGetDevicePointer)(void** out, char* host, unsigned flags) {
  auto region = region_of(host, 1);
  if (flags || !region || !region->second.is_registered) return refuse(INVALID_VALUE, "mapping other memory");
  *out = device_addresses()[region->second.host] + (host - region->first);
  return finish(SUCCESS);
}

// Streams and events.

static bool is_a_stream(void* stream) { return (uintptr_t)stream <= 2 || state().streams.count(stream); }

static int create(std::set<const void*>& all, void** out) {
  all.insert(*out = new char);
  return finish(SUCCESS);
}

static int check(bool is_valid, const char* what) { return is_valid ? finish(SUCCESS) : refuse(INVALID_HANDLE, what); }

static int wait(bool is_valid) {
  let_any_fault_show();
  return check(is_valid, "a wait for no stream or event");
}

API(StreamCreateWithFlags)(void** out, unsigned) { return create(state().streams, out); }
API(StreamCreate)(void** out) { return create(state().streams, out); }
API(EventCreateWithFlags)(void** out, unsigned) { return create(state().events, out); }
API(EventCreate)(void** out) { return create(state().events, out); }
API(StreamDestroy)(void* stream) { return check(state().streams.erase(stream), "destroying no stream"); }
API(EventDestroy)(void* event) { return check(state().events.erase(event), "destroying no event"); }
API(StreamGetFlags)(void* stream, unsigned* flags) { return *flags = 0, check(is_a_stream(stream), "no stream"); }
API(EventRecord)(void* event, void* stream) {
  return check(state().events.count(event) && is_a_stream(stream), "a record's handles");
}
API(StreamWaitEvent)(void* stream, void* event, unsigned) {
  return check(state().events.count(event) && is_a_stream(stream), "a wait's handles");
}
API(DeviceSynchronize)() { return wait(true); }
API(StreamSynchronize)(void* stream) { return wait(is_a_stream(stream)); }
API(StreamQuery)(void* stream) { return wait(is_a_stream(stream)); }
API(EventSynchronize)(void* event) { return wait(state().events.count(event)); }
API(EventQuery)(void* event) { return wait(state().events.count(event)); }

// The vendors run these on a thread of their own.
template <class Body> static int call_back(void* stream, Body body) {
  if (is_a_stream(stream) && !state().has_crashed) {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void* body) -> void* { return (*(Body*)body)(), nullptr; }, &body);
    pthread_join(thread, nullptr);
  }
  return check(is_a_stream(stream), "a callback on no stream");
}
API(LaunchHostFunc)(void* stream, void (*function)(void*), void* data) {
  return call_back(stream, [=] { function(data); });
}
API(StreamAddCallback)(void* stream, void (*function)(void*, int, void*), void* data, unsigned) {
  return call_back(stream, [=] { function(stream, SUCCESS, data); });
}

// Transfers.

API(Memset2DAsync)(char* to, size_t pitch, int value, size_t width, size_t rows, void* stream) {
  char* host = on_the_host(to, pitch * (rows - 1) + width);
  if (!host || !is_a_stream(stream)) return refuse(INVALID_VALUE, "a fill outside any allocation or stream");
  for (size_t row = 0; row < rows && !state().has_crashed; row++) memset(host + row * pitch, value, width);
  return finish(SUCCESS);
}
API(Memcpy2DAsync)(char* to, size_t to_pitch, char* from, size_t from_pitch, size_t width, size_t rows, int direction,
                   void* stream) {
  enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3 };
  char* target = on_the_host(to, to_pitch * (rows - 1) + width);
  char* source = on_the_host(from, from_pitch * (rows - 1) + width);
  bool is_to_the_device = direction == HOST_TO_DEVICE || direction == DEVICE_TO_DEVICE;
  bool is_from_the_device = direction == DEVICE_TO_HOST || direction == DEVICE_TO_DEVICE;
  if ((is_to_the_device && !target) || (is_from_the_device && !source) || !is_a_stream(stream))
    return refuse(INVALID_VALUE, "a copy outside any allocation or stream");
  for (size_t row = 0; row < rows && !state().has_crashed; row++)
    memcpy((target ? target : to) + row * to_pitch, (source ? source : from) + row * from_pitch, width);
  return finish(SUCCESS);
}

#ifdef MOCK_HIP
#define OWN(name) hip##name
#else
#define OWN(name) cuda##name
#endif
API(MemsetAsync)(char* to, int value, size_t size, void* stream) {
  return OWN(Memset2DAsync)(to, size, value, size, 1, stream);
}
API(MemcpyAsync)(char* to, char* from, size_t size, int direction, void* stream) {
  return OWN(Memcpy2DAsync)(to, size, from, size, size, 1, direction, stream);
}
API(Memcpy)(char* to, char* from, size_t size, int direction) {
  let_any_fault_show();
  return OWN(MemcpyAsync)(to, from, size, direction, nullptr);
}

// Registration. Of two under one handle, `StatCO` keeps the first.

struct Wrapper {
  int magic, version;
  const char* image;
};
FOR_THE_COMPILER(CodeObject*, RegisterFatBinary)(const Wrapper* wrapper) {
  return new CodeObject(read_image(wrapper->image));
}
FOR_THE_COMPILER(void, RegisterFatBinaryEnd)() {}
FOR_THE_COMPILER(void, UnregisterFatBinary)() {}
FOR_THE_COMPILER(int, RegisterFunction)(CodeObject* code, const void* handle, const char*, const char* name) {
  // ROCm checks this early only with HIP_ENABLE_DEFERRED_LOADING=0.
  if (IS_HIP && !code->kernels.count(name)) abort_as_rocm_does(std::string("no kernel ") + name);
  state().kernels.insert({handle, {code, name}});
  return 0;
}
FOR_THE_COMPILER(void, RegisterVar)(CodeObject* code, const void* handle, const char*, const char* name) {
  state().variables.insert({handle, {code, name}});
}
// A link of relocatable code refers to these, whether or not it needs them.
FOR_THE_COMPILER(void, RegisterManagedVar)() { abort(); }
FOR_THE_COMPILER(void, RegisterSurface)() { abort(); }
FOR_THE_COMPILER(void, RegisterTexture)() { abort(); }

static bool can_load(const CodeObject& code) { return code.version <= (rocm_version() < 603 ? 5 : 6); }

static int find_variable(const void* handle, void** address, size_t* size) {
  auto found = state().variables.find(handle);
  if (found == state().variables.end()) return refuse(INVALID_SYMBOL, "an unregistered variable");
  auto& [code, name, start] = found->second;
  if (!can_load(*code)) return refuse(INVALID_SYMBOL, "code object version " + std::to_string(code->version));
  if (!code->variables.count(name)) {
    // `DeviceVar`'s constructor.
    if (IS_HIP) abort_as_rocm_does("no variable " + name);
    return finish(INVALID_SYMBOL);
  }
  fprintf(stderr, "mock: variable %s\n", name.c_str());
  *size = code->variables[name];
  if (!start) start = allocate(*size);
  *address = start;
  return finish(SUCCESS);
}
API(GetSymbolAddress)(void** out, const void* handle) {
  size_t size;
  return find_variable(handle, out, &size);
}
API(GetSymbolSize)(size_t* out, const void* handle) {
  void* address;
  return find_variable(handle, &address, out);
}

// Kernels.

static Registered* kernel_of(const void* handle) {
  auto found = state().kernels.find(handle);
  return found == state().kernels.end() ? nullptr : &found->second;
}

static Registered* function_of(const void* function) {
  return state().functions.count(function) ? (Registered*)function : nullptr;
}

// All that this file knows of the recorder: the launch that follows a kernel sends a plan with no
// accesses if it is asked for one, and signs its receipt. The kernel then seems to have touched
// nothing.
static void finish_for_the_recorder(const std::vector<uint64_t>& arguments) {
  using namespace recorder;
  if (!arguments[1]) return;
  auto* receipt = (Receipt*)on_the_host((void*)arguments[1], sizeof(Receipt));
  if (arguments[2] & SENDS_THE_PLAN) {
    auto* arena = (Arena*)on_the_host((void*)arguments[0], sizeof(Arena));
    auto* ring = (uint64_t*)on_the_host(arena->ring, 8 * arena->ring_words);
    // Its one word is zeros, after the checksum that `plan/src/format.rs` gives them.
    const uint64_t EMPTY_PLAN[] = {PLAN | 2UL << 32, 0x2fe94f82b3c6ef37, 0};
    for (uint64_t word : EMPTY_PLAN) ring[arena->ring_end++ % arena->ring_words] = word;
    receipt->ring_end = arena->ring_end;
  }
  __atomic_store_n(&receipt->done, 1, __ATOMIC_RELEASE);
}

// The checks of `ihipLaunchKernel_validate`, and of CUDA's table of compute capabilities.
static int launch(Registered* kernel, Dim3 grid, Dim3 block, void** pointers, size_t shared_bytes, void* stream) {
  if (!kernel) return refuse(INVALID_DEVICE_FUNCTION, "a launch of an unregistered kernel");
  auto& [code, name, _] = *kernel;
  if (!can_load(*code)) return refuse(INVALID_DEVICE_FUNCTION, "code object version " + std::to_string(code->version));
  if (!code->kernels.count(name)) return refuse(INVALID_DEVICE_FUNCTION, "no kernel " + name);
  if (!is_a_stream(stream)) return refuse(INVALID_HANDLE, "a launch on no stream");
  const Signature& signature = code->kernels[name];
  uint64_t threads = uint64_t(block.x) * block.y * block.z;
  bool is_too_tall = !IS_HIP && (grid.y > 65535 || grid.z > 65535 || block.z > 64);
  if (!threads || threads > 1024 || !grid.x || !grid.y || !grid.z || is_too_tall)
    return refuse(INVALID_CONFIGURATION, "the shape of " + name);
  if (threads > signature.most_threads) return refuse(LAUNCH_FAILURE, "the bounds of " + name);
  if (shared_bytes > (IS_HIP ? 64 : 48) << 10) return refuse(INVALID_VALUE, "the shared memory of " + name);
  if (!pointers && !signature.sizes.empty()) return refuse(INVALID_VALUE, "no arguments for " + name);
  if (state().has_crashed) return finish(SUCCESS);

  std::vector<uint64_t> arguments;
  std::string text;
  for (size_t size : signature.sizes) {
    std::string bytes((char*)pointers[arguments.size()], size);
    bytes.resize(8);
    arguments.push_back(load<uint64_t>(bytes.data()));
    text += region_of((void*)arguments.back(), 1) ? " memory" : " " + std::to_string(arguments.back());
  }
  fprintf(stderr, "mock: launch %s%s\n", name.c_str(), text.c_str());
  state().has_crashed = name.find("crash") != std::string::npos;
  if (!state().has_crashed && name.find("__scabbard") != std::string::npos) finish_for_the_recorder(arguments);
  int status = finish(SUCCESS);
  if (getenv("MOCK_FAULTS_AT_ONCE")) let_any_fault_show();
  return status;
}

static int find_function(void** out, const void* handle) {
  if (!kernel_of(handle)) return refuse(INVALID_DEVICE_FUNCTION, "the function of an unregistered kernel");
  state().functions.insert(*out = kernel_of(handle));
  return finish(SUCCESS);
}

static int ask_about(const void* handle) {
  if (!kernel_of(handle)) return refuse(INVALID_DEVICE_FUNCTION, "a question about an unregistered kernel");
  fprintf(stderr, "mock: about %s\n", kernel_of(handle)->name.c_str());
  return finish(SUCCESS);
}

FOR_THE_COMPILER(int, PushCallConfiguration)(Dim3 grid, Dim3 block, size_t shared_bytes, void* stream) {
  state().configuration = {grid, block, shared_bytes, stream};
  return 0;
}
FOR_THE_COMPILER(int, PopCallConfiguration)(Dim3* grid, Dim3* block, size_t* shared_bytes, void** stream) {
  Configuration popped = state().configuration;
  *grid = popped.grid, *block = popped.block, *shared_bytes = popped.shared_bytes, *stream = popped.stream;
  return 0;
}
API(LaunchKernel)(const void* handle, Dim3 grid, Dim3 block, void** arguments, size_t shared_bytes, void* stream) {
  // CUDA also takes a `cudaKernel_t`.
  Registered* kernel = !IS_HIP && function_of(handle) ? function_of(handle) : kernel_of(handle);
  return launch(kernel, grid, block, arguments, shared_bytes, stream);
}
API(LaunchCooperativeKernel)(const void* handle, Dim3 grid, Dim3 block, void** arguments, unsigned shared, void* stream) {
  return OWN(LaunchKernel)(handle, grid, block, arguments, shared, stream);
}
API(GetFuncBySymbol)(void** out, const void* handle) { return find_function(out, handle); }
API(FuncSetAttribute)(const void* handle, int, int) { return ask_about(handle); }
API(FuncGetAttributes)(void*, const void* handle) { return ask_about(handle); }
API(OccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, const void* handle) { return *blocks = 1, ask_about(handle); }

static int launch_function(const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                           unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                           void** extra) {
  if (arguments && extra) return refuse(INVALID_VALUE, "arguments both in an array and packed");
  return launch(function_of(function), {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments, shared_bytes, stream);
}

// Run-time compilation. What a compile gives is its source, and a module is never looked into.

#ifdef MOCK_HIP
#define RTC(name) extern "C" int hiprtc##name
#define MODULE(name) extern "C" int hipModule##name
#define nvrtcGetPTXSize hiprtcGetCodeSize
#define nvrtcGetPTX hiprtcGetCode
#else
#define RTC(name) extern "C" int nvrtc##name
#define MODULE(name) extern "C" int cuModule##name
#endif

RTC(CreateProgram)(std::string** out, const char* source) { return *out = new std::string(source), SUCCESS; }
RTC(AddNameExpression)() { return SUCCESS; }
RTC(CompileProgram)() { return SUCCESS; }
extern "C" int nvrtcGetPTXSize(std::string* program, size_t* out) { return *out = program->size() + 1, SUCCESS; }
extern "C" int nvrtcGetPTX(std::string* program, char* out) { return strcpy(out, program->c_str()), SUCCESS; }
MODULE(LoadData)(void** out) { return *out = new char, SUCCESS; }
MODULE(GetFunction)(void** out) { return *out = new char, SUCCESS; }
#define cuModuleGetGlobal cuModuleGetGlobal_v2
MODULE(GetGlobal)() { return refuse(INVALID_VALUE, "a variable of the vendor's own module"); }

#ifdef MOCK_HIP

API(Init)(unsigned flags) { return finish(flags ? INVALID_VALUE : SUCCESS); }
API(ExtMallocWithFlags)(void** out, size_t size, unsigned flags) {
  return flags > 4 ? refuse(INVALID_VALUE, "an allocation's flags") : hipMalloc(out, size);
}
API(ExtLaunchKernel)(const void* handle, Dim3 grid, Dim3 block, void** arguments, size_t shared_bytes, void* stream,
                     void* start, void* stop, int) {
  for (void* event : {start, stop})
    if (event && !state().events.count(event)) return refuse(INVALID_VALUE, "a launch's events");
  return launch(kernel_of(handle), grid, block, arguments, shared_bytes, stream);
}
API(ModuleLaunchKernel)(const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments, void** extra) {
  return launch_function(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra);
}
API(ArrayCreate)() { return finish(SUCCESS); }
API(GetProcAddress)(const char* name, void** out) {
  *out = dlsym(dlopen("libamdhip64.so", RTLD_NOW | RTLD_NOLOAD), name);
  return finish(*out ? SUCCESS : INVALID_VALUE);
}

#else

extern "C" int cuLaunchKernel(const void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                              unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments, void** extra) {
  return launch_function(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra);
}
API(GetKernel)(void** out, const void* handle) { return find_function(out, handle); }

static int create_array() { return SUCCESS; }
API(GetDriverEntryPointByVersion)(const char* name, void** out) {
  std::map<std::string, void*> functions = {{"cuLaunchKernel", (void*)launch_function},
                                            {"cuStreamSynchronize", (void*)cudaStreamSynchronize},
                                            {"cuArrayCreate", (void*)create_array}};
  *out = functions[name];
  return finish(SUCCESS);
}

#endif
