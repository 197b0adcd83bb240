// Tells Scabbard what it cannot see for itself, such as what a prebuilt library does.
// Where Scabbard is not building the program, these do nothing, so this file can be copied into any project.
#ifndef SCABBARD_H
#define SCABBARD_H
#include <stddef.h>

#ifdef __SCABBARD__
#define SCABBARD_ANNOTATION(name, parameters, uses) void name parameters;
#else
#define SCABBARD_ANNOTATION(name, parameters, uses) \
  static inline void name parameters { uses; }
#endif

#ifdef __cplusplus
extern "C" {
#endif

// This thread has just read, or written, these bytes.
SCABBARD_ANNOTATION(scabbard_read, (const void* start, size_t size), ((void)start, (void)size))
SCABBARD_ANNOTATION(scabbard_write, (const void* start, size_t size), ((void)start, (void)size))

// What a thread did before it released a key comes before what any thread does after it acquires that key.
SCABBARD_ANNOTATION(scabbard_release, (const void* key), (void)key)
SCABBARD_ANNOTATION(scabbard_acquire, (const void* key), (void)key)

// A pool has just handed out these bytes of a GPU allocation, so nothing has written them yet. `name` may be null.
SCABBARD_ANNOTATION(scabbard_allocated, (const void* start, size_t size, const char* name), ((void)start, (void)size, (void)name))
// The pool has taken them back. Work that was already put on a stream may still use them.
SCABBARD_ANNOTATION(scabbard_freed, (const void* start), (void)start)

// Accesses made, and work issued, between a stop and the next start are not checked.
SCABBARD_ANNOTATION(scabbard_stop_recording, (void), (void)0)
SCABBARD_ANNOTATION(scabbard_start_recording, (void), (void)0)

#if defined(__HIP__) || defined(HIP_VERSION_MAJOR)
#define scabbard_stream_read scabbard_hip_stream_read
#define scabbard_stream_write scabbard_hip_stream_write
#define scabbard_waited scabbard_hip_waited
#else
#define scabbard_stream_read scabbard_cuda_stream_read
#define scabbard_stream_write scabbard_cuda_stream_write
#define scabbard_waited scabbard_cuda_waited
#endif

// Work that has just been put on the stream reads, or writes, these bytes.
SCABBARD_ANNOTATION(scabbard_stream_read, (void* stream, const void* start, size_t size), ((void)stream, (void)start, (void)size))
SCABBARD_ANNOTATION(scabbard_stream_write, (void* stream, const void* start, size_t size), ((void)stream, (void)start, (void)size))

// This thread knows, by means of its own, that all work put on the stream so far is complete.
SCABBARD_ANNOTATION(scabbard_waited, (void* stream), (void)stream)

#ifdef __cplusplus
}
#endif
#undef SCABBARD_ANNOTATION
#endif
