// Races with a kernel, and then ends in the way that its argument names.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int COUNT = 4096;
int *data, *other;
volatile int sink, alarms[64];
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
const char* how = "";

__global__ void fill(int* out) { out[COUNT - 1 - threadIdx.x] = 1; }  //@kernel

bool is(const char* name) { return strcmp(how, name) == 0; }

// Only the last few accesses race, and by then the fast path has them.
void race() {
  if (is("scatter")) {
    for (unsigned i = 0; i < COUNT; i++) sink = data[(i * 2731 + 2730) % COUNT];  //@scatter
  } else {
    for (int i = 0; i < COUNT; i++) sink = ((volatile int*)data)[i];  //@sweep
  }
}

[[noreturn]] void hang() {
  puts("ready");
  fflush(stdout);
  for (;;) pause();
}

void* race_and_hang(void*) {
  race();
  __atomic_store_n(&alarms[0], 1, __ATOMIC_RELAXED);
  for (;;) pause();
}

int recurse(int depth) {
  volatile char room[512] = {};
  return depth < 0 ? 0 : recurse(depth + 1) + room[depth % 512];
}

void count_alarm(int) {
  alarms[alarms[0] % 63 + 1] = 1;
  __atomic_fetch_add(&alarms[0], 1, __ATOMIC_RELEASE);
}

void say_and_return(int) { sink = write(1, "handled\n", 8); }

void say_and_allocate(int) {
  say_and_return(0);
  void* volatile block = malloc(100000);
  free(block);
  _exit(0);
}

// glibc follows a free block's links while it holds its lock.
void break_the_heap() {
  void* volatile blocks[3];
  for (auto& block : blocks) block = malloc(50000);
  free(blocks[1]);
  ((volatile long*)blocks[1])[0] = ((volatile long*)blocks[1])[1] = 16;
  blocks[1] = malloc(60000);
}

struct Static {
  Static() {
    cudaMallocManaged(&data, COUNT * sizeof(int));
    cudaMemset(data, 0, COUNT * sizeof(int));
    cudaDeviceSynchronize();
  }
  ~Static() {
    if (is("destructor")) fill<<<1, 1>>>(data), race();
  }
} around_main;

int main(int count, char** words) {
  how = words[1];
  if (is("clean")) return 0;
  if (is("destructor")) return 7;
  if (is("clearenv")) return clearenv(), system("./a plain; exit 0");
  if (is("closes")) {
    closefrom(3);
    for (int i = 0; i < 8; i++) open("own", O_WRONLY | O_CREAT | O_APPEND, 0666);
  }
  if (is("alarms")) {
    signal(SIGALRM, count_alarm);
    itimerval often = {{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);
    fill<<<1, 1>>>(data);
    for (void* volatile blocks[16] = {}; alarms[0] < 2000; sink = sink + 1) {
      free(blocks[sink % 16]);
      blocks[sink % 16] = malloc(2000 + sink % 5000);
    }
    cudaDeviceSynchronize();
  }
  if (is("blocked")) {
    // The device's threads must leave the signal to the program's.
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    signal(SIGALRM, count_alarm);
    fill<<<1, 1>>>(data);
    cudaDeviceSynchronize();
    sigprocmask(SIG_BLOCK, &alarm, nullptr);
    kill(getpid(), SIGALRM);
    fill<<<1, 1>>>(data);
    cudaDeviceSynchronize();
    if (alarms[0]) return 1;
    sigprocmask(SIG_UNBLOCK, &alarm, nullptr);
    if (!alarms[0]) return 1;
  }
  if (is("actions")) {
    struct sigaction old;
    sigaction(SIGSEGV, nullptr, &old);
    bool as_set = old.sa_handler == SIG_DFL && signal(SIGTERM, say_and_return) == SIG_DFL;
    raise(SIGTERM);
    if (!as_set || signal(SIGTERM, SIG_DFL) != say_and_return) return 1;
  }
  if (is("failed-exec")) execl("/nowhere", "nowhere", nullptr);
  if (is("fork")) {
    int status;
    if (!fork()) exit(3);
    if (wait(&status) < 0 || WEXITSTATUS(status) != 3) return 1;
    if (!vfork()) execl("/bin/true", "true", nullptr), _exit(1);
    if (wait(&status) < 0 || status) return 1;
  }

  fill<<<1, 1>>>(data);
  if (is("snapshot")) {
    if (!fork()) _exit(data[COUNT - 1]);
    wait(nullptr);
    return cudaDeviceSynchronize();
  }
  if (is("thread")) {
    pthread_t thread;
    pthread_create(&thread, nullptr, race_and_hang, nullptr);
    while (!__atomic_load_n(&alarms[0], __ATOMIC_RELAXED)) usleep(1000);
    return 7;
  }
  race();

  if (is("segfault")) *(volatile int*)other = 1;
  if (is("overflow")) return recurse(0);
  if (is("handled-once")) {
    struct sigaction once = {};
    once.sa_handler = say_and_return, once.sa_flags = SA_RESETHAND;
    sigaction(SIGSEGV, &once, nullptr);
    *(volatile int*)other = 1;
  }
  if (is("handled-abort")) signal(SIGABRT, say_and_return), abort();
  if (is("broken-heap")) signal(SIGSEGV, say_and_allocate), break_the_heap();
  if (is("abort")) abort();
  if (is("_exit")) _exit(7);
  if (is("exec")) execl(words[0], words[0], "clean", nullptr);
  if (is("unseen-exec")) {
    // No compiler can tell what these calls are.
    auto exec = (int (*)(const char*, ...))dlsym(RTLD_DEFAULT, "execle");
    const char* environment[] = {"LAST=h", nullptr};
    exec("/nowhere", "nowhere", nullptr, environment);
    exec("/bin/sh", "sh", "-c", "echo $* $LAST", "sh", "a", "b", "c", "d", "e", "f", "g", nullptr, environment);
  }
  if (is("hang") || is("scatter")) hang();
  if (is("busy")) {
    puts("ready");
    fflush(stdout);
    for (unsigned i = 0;; i++) memset(data + i * 2731 % 1024, 0, i % 7 + 1);
  }
  return 7;
}
