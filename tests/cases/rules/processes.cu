// Memory and events that two processes share. The program starts a copy of itself, and they talk through pipes.
// expect: pairs
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rules.h"

#ifdef __HIP__
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

struct Handles {
  API(IpcMemHandle_t) memory;
  API(IpcEventHandle_t) event;
};
// Descriptors of two pools, and an allocation of the second.
struct Pools {
  int descriptors[2];
  API(MemPoolPtrExportData) allocation;
};
enum { TO_CHILD = 100, TO_PARENT = 102 };

template <class Message = char>
void send(int pipe, Message message = {}) {
  CHECK(write(pipe + 1, &message, sizeof message) == sizeof message);
}

template <class Message = char>
Message receive(int pipe) {
  Message message;
  CHECK(read(pipe, &message, sizeof message) == sizeof message);
  return message;
}

Pools export_pools() {
  API(MemPoolProps) properties = {API(MemAllocationTypePinned), API(MemHandleTypePosixFileDescriptor), {API(MemLocationTypeDevice)}};
  API(MemPool_t) pool;
  Pools pools;
  for (int& descriptor : pools.descriptors) {
    API(MemPoolCreate)(&pool, &properties);
    CHECK(API(MemPoolExportToShareableHandle)(&descriptor, pool, properties.handleTypes, 0) == cudaSuccess);
    descriptor = dup(descriptor);  // This one survives `exec`.
  }
  int* x;
  API(MallocFromPoolAsync)((void**)&x, 4, pool, 0);
  cudaMemsetAsync(x, 3, 4, 0), cudaDeviceSynchronize();
  CHECK(API(MemPoolExportPointer)(&pools.allocation, x) == cudaSuccess);
  return pools;
}

void import_pools(Pools pools) {
  int *x, value = 0;
  for (int index : {0, 1}) {
    API(MemPool_t) pool;
    API(MemPoolImportFromShareableHandle)(&pool, (void*)(long)pools.descriptors[index], API(MemHandleTypePosixFileDescriptor), 0);
    CHECK((API(MemPoolImportPointer)((void**)&x, pool, &pools.allocation) == cudaSuccess) == (index == 1));
  }
  cudaGetLastError(), cudaMemcpy(&value, x, 4, cudaMemcpyDefault);
  CHECK(value == 0x03030303);
}

int child() {
  import_pools(receive<Pools>(TO_CHILD));
  Handles handles = receive<Handles>(TO_CHILD);
  int* x;
  cudaEvent_t event;
  cudaStream_t stream = new_stream();
  CHECK(API(IpcOpenMemHandle)((void**)&x, handles.memory, API(IpcMemLazyEnablePeerAccess)) == cudaSuccess);
  CHECK(API(IpcOpenEventHandle)(&event, handles.event) == cudaSuccess);
  one<<<1, 1, 0, stream>>>([=] __device__ { x[1] = x[0] + 1; });  //@waited_before_sharing
  send(TO_PARENT), receive(TO_CHILD);

  FIX(cudaStreamWaitEvent(stream, event, 0));
  one<<<1, 1, 0, stream>>>([=] __device__ { x[3] = x[2] + 1; });  //@interprocess_event
  one<<<1, 1, 0, stream>>>([=] __device__ { x[4] = 5; });         //@wait_and_tell
  FIX(cudaStreamSynchronize(stream));
  send(TO_PARENT), receive(TO_CHILD);
  CHECK(API(IpcCloseMemHandle)(x) == cudaSuccess);
  return failures;
}

int main(int count, char** arguments) {
  if (count > 1) return child();
  for (int number : {TO_CHILD, TO_PARENT}) {
    int ends[2];
    CHECK(pipe(ends) == 0 && dup2(ends[0], number) > 0 && dup2(ends[1], number + 1) > 0);
  }
  send(TO_CHILD, export_pools());
  pid_t process;
  char* childs_arguments[] = {arguments[0], arguments[0], nullptr};
  CHECK(posix_spawn(&process, arguments[0], nullptr, nullptr, childs_arguments, environ) == 0);

  int *x = zeros(DEVICE), *seen = zeros(PINNED_HOST), status;
  cudaStream_t stream = new_stream();
  cudaEvent_t event;
  Handles handles;
  WRITE(stream, x);  //@waited_before_sharing
  FIX(cudaStreamSynchronize(stream));
  API(EventCreateWithFlags)(&event, API(EventDisableTiming) | API(EventInterprocess));
  CHECK(API(IpcGetMemHandle)(&handles.memory, x) == cudaSuccess && API(IpcGetEventHandle)(&handles.event, event) == cudaSuccess);
  send(TO_CHILD, handles), receive(TO_PARENT);

  WRITE(stream, x + 2);  //@interprocess_event
  cudaEventRecord(event, stream);
  send(TO_CHILD), receive(TO_PARENT);
  READ(stream, x + 4);  //@wait_and_tell
  send(TO_CHILD);

  CHECK(waitpid(process, &status, 0) == process && status == 0);
  cudaStreamSynchronize(stream);
  cudaMemcpy(seen, x, 20, cudaMemcpyDefault);
  CHECK(seen[1] == 2 && seen[3] == 2 && seen[4] == 5);
  cudaFree(x);
  return finish(failures, 0);
}
