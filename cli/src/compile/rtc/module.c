// The host's half of a module that is compiled at run time. What comes before this text defines `code`
// and `REGISTER`. The plugin finds the device's code by its section, and puts an image in its place.
//
// Kernels and variables are registered by the calls that clang would make, so the tracer sees them as
// it sees any others. The CPU device makes those calls once it has read their names in the image.
typedef unsigned long Size;
void __scabbard_register_kernel(const void* handle, const char* name, const Size* sizes, Size count, unsigned hidden);
void REGISTER(Var)(const void* image, const void* symbol, const char* same, const char* name, int is_extern, Size size, int is_constant, int is_global);

static void add_kernel(const void* handle, const char* name, const Size* sizes, Size count) {
  __scabbard_register_kernel(handle, name, sizes, count, 0);
}

static void add_variable(const void* symbol, const char* name, Size size) { REGISTER(Var)(code, symbol, name, name, 0, size, 0, 0); }

// `cpu-device/runtime/src/rtc/library.rs` mirrors this.
const struct {
  unsigned magic_and_version[2];
  const void* image;
  void (*add_kernel)(const void*, const char*, const Size*, Size);
  void (*add_variable)(const void*, const char*, Size);
} scabbard_module = {{0, 0}, code, add_kernel, add_variable};
