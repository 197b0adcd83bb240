// A prebuilt library that reaches the driver as NVIDIA's do: dlopen, dlsym, and cuGetProcAddress for the rest.
// The driver's file has another name here, since a program on the CPU device that opens libcuda gets the CPU device.
#include <dlfcn.h>
#include <stddef.h>

typedef struct {
  int count;
  int* data;
} Job;

static void* entry(const char* name) {
  int (*find)(const char*, void**, int, unsigned long long, int*);
  void* found = NULL;
  find = dlsym(dlopen("libmockdriver.so", RTLD_NOW), "cuGetProcAddress_v2");
  find("cuGetProcAddress", (void**)&find, 12000, 0, NULL);
  find(name, &found, 12000, 0, NULL);
  return found;
}

static void fill(void** arguments) {
  Job* job = arguments[1];
  for (int i = 0; i < job->count; i++) job->data[i] = *(int*)arguments[0];
}

// Only the kernel's arguments show which memory it is given.
void library_fill(const Job* job, int value, void* stream) {
  static struct {
    void (*run)(void**);
    size_t sizes[4];
  } kernel = {fill, {sizeof(int), sizeof(Job)}};
  int (*launch)(void*, int, int, int, int, int, int, int, void*, void**, void**) = entry("cuLaunchKernel");
  launch(&kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void*[]){&value, (void*)job}, NULL);
}

void library_wait(void* stream) { ((int (*)(void*))entry("cuStreamSynchronize"))(stream); }

// And one that calls a shared runtime library by name, as ROCm's do.
int cudaDeviceSynchronize(void);
void library_wait_by_name(void) { cudaDeviceSynchronize(); }

// What RTLD_NEXT finds depends on who asks, so the interposed dlsym must not get in the way.
int library_finds_itself_next(void) { return dlsym(RTLD_NEXT, "library_wait") != NULL; }
