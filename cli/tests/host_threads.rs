//! What the host's threads need not record, and must survive.

mod support;

use std::collections::BTreeSet;

use scabbard_trace::{Actor, Event, Reader};
use support::{Folder, marked};

const PHASES: &str = "#include <pthread.h>
#include <stdio.h>
int cells[4096];
void* fill(void* unused) {
  cells[1] = 1; //@thread
  return unused;
}
void (*volatile unknown)(void);
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, fill, 0);
  pthread_join(thread, 0);
  cells[2] = 2; //@joined
  long sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
  for (int i = 0; i < 4096; i++) sum += cells[i] += i; //@computes
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 4096; i++) {
    cells[i]++; //@may_call
    if (unknown) unknown();
  }
  cells[3] = sum; //@between
  printf(\"%d\", cells[3]);
}";

fn lines_of_threads(trace: &[u8]) -> BTreeSet<u64> {
    let mut sites = std::collections::HashMap::new();
    let mut lines = BTreeSet::new();
    for event in Reader::new(trace).unwrap() {
        match event.unwrap() {
            Event::Site { id, frames } => {
                sites.insert(id, frames.first().map_or(0, |frame| frame.line));
            }
            Event::Stretch(stretch) if matches!(stretch.actor, Actor::Thread(_)) => {
                for footprint in stretch.footprints {
                    lines.insert(sites[&footprint.site].into());
                }
            }
            _ => {}
        }
    }
    lines
}

#[test]
fn accesses_are_recorded_only_while_another_thread_may_make_a_call() {
    let folder = Folder::with("a.c", PHASES);
    let script = "scabbard instr --device cpu ${CLANG%++} -O2 -fopenmp a.c -o a
        scabbard trace -t out ./a";
    assert_eq!(folder.shell(script).exits(0).stdout, "8386563");
    let lines = lines_of_threads(&folder.read("out"));
    for name in ["thread", "may_call"] {
        assert!(lines.contains(&marked(PHASES, name)), "{name}");
    }
    for name in ["joined", "computes", "between"] {
        assert!(!lines.contains(&marked(PHASES, name)), "{name}");
    }
}

/// As UCX's hooks do, it takes a lock inside `malloc`. Entering again would be a deadlock.
const HOOKED_ALLOCATOR: &str = "#include <pthread.h>
#include <stdlib.h>
void* __libc_malloc(size_t);
static __thread __attribute__((tls_model(\"initial-exec\"))) volatile int is_inside;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
void* malloc(size_t size) {
  if (is_inside) abort();
  is_inside = 1;
  if (size == 54321 && pthread_rwlock_trywrlock(&lock) == 0) pthread_rwlock_unlock(&lock);
  is_inside = 0;
  return __libc_malloc(size);
}";

#[test]
fn a_lock_inside_malloc_allocates_nothing() {
    let program = "#include <pthread.h>
        #include <stdlib.h>
        void* allocate(void* unused) { return malloc(54321); }
        int main(void) {
          pthread_t thread;
          pthread_create(&thread, 0, allocate, 0);
          return pthread_join(thread, 0);
        }";
    let folder = Folder::with("a.c", program);
    folder.write("hook.c", HOOKED_ALLOCATOR);
    // The hook's library comes after the runtime, as the C library does.
    let script = "${CLANG%++} -shared -fPIC hook.c -o libhook.so
        scabbard instr --device cpu ${CLANG%++} a.c -o a
        ln -s \"$SCABBARD_PATH/libscabbard_runtime.so\" .
        LD_PRELOAD=./libscabbard_runtime.so:./libhook.so SCABBARD_TRACE_FILE=out ./a";
    folder.shell(script).exits(0);
}
