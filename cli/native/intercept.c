// Preloaded into a build, so that a compiler that is named by its full path is met too. Scabbard runs in its place, with
// the same arguments. This may run just after `vfork`, so it allocates nothing.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REDIRECTED(name, parameters, ...)                                                                        \
  static __typeof__(name)* real_##name;                                                                          \
  __attribute__((constructor)) static void find_##name(void) { real_##name = dlsym(RTLD_NEXT, #name); }          \
  int name parameters {                                                                                          \
    char stand_in[PATH_MAX];                                                                                     \
    if (!real_##name) find_##name();                                                                             \
    return real_##name(__VA_ARGS__);                                                                             \
  }

static const char* choose(const char* path, char* const* environment, char* stand_in) {
  static const char variable[] = "SCABBARD_BUILD=";
  const char* name = strrchr(path, '/');
  for (; name && environment && *environment; environment++) {
    if (strncmp(*environment, variable, sizeof variable - 1) != 0) continue;
    snprintf(stand_in, PATH_MAX, "%s/bin%s", *environment + sizeof variable - 1, name);
    if (name[1] && name[1] != '.' && access(stand_in, X_OK) == 0) return stand_in;
  }
  return path;
}

// GNU make looks for a program before it runs it, and a makefile may name a toolkit that this machine lacks.
static const char* for_make(const char* path, char* stand_in) {
  const char* name = strrchr(path, '/');
  int is_a_vendors = name && (strcmp(name, "/nvcc") == 0 || strcmp(name, "/hipcc") == 0);
  int is_make = strcmp(program_invocation_short_name, "make") == 0 || strcmp(program_invocation_short_name, "gmake") == 0;
  return is_a_vendors && is_make ? choose(path, environ, stand_in) : path;
}

typedef char* const* Words;
#define SPAWN (pid_t* child, const char* path, const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* how, Words words, Words environment)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
REDIRECTED(execv, (const char* path, Words words), choose(path, environ, stand_in), words)
REDIRECTED(execvp, (const char* path, Words words), choose(path, environ, stand_in), words)
REDIRECTED(execve, (const char* path, Words words, Words environment), choose(path, environment, stand_in), words, environment)
REDIRECTED(execvpe, (const char* path, Words words, Words environment), choose(path, environment, stand_in), words, environment)
REDIRECTED(posix_spawn, SPAWN, child, choose(path, environment, stand_in), actions, how, words, environment)
REDIRECTED(posix_spawnp, SPAWN, child, choose(path, environment, stand_in), actions, how, words, environment)
REDIRECTED(eaccess, (const char* path, int mode), for_make(path, stand_in), mode)
#if __GLIBC_PREREQ(2, 33)
REDIRECTED(stat, (const char* path, struct stat* facts), for_make(path, stand_in), facts)
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
