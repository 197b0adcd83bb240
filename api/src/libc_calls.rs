//! The C and C++ libraries' use of the program's memory, and the other calls that involve no stream.

use crate::Extent::{self, Bytes, Items, Product, Result, Text, TextIfReturned};
use crate::{Arg, Effect, Touch};

const fn reads(pointer: usize, extent: Extent) -> Touch {
    Touch { writes: false, pointer: Arg(pointer), extent }
}

const fn writes(pointer: usize, extent: Extent) -> Touch {
    Touch { writes: true, pointer: Arg(pointer), extent }
}

const CALLS: &[(&str, Effect)] = &[
    ("memcpy memmove mempcpy __memcpy_chk __memmove_chk", Effect::Copy { to: Arg(0), from: Arg(1), bytes: Arg(2) }),
    ("memset __memset_chk strncpy stpncpy", Effect::Touch(&[writes(0, Bytes(Arg(2)))])),
    ("bzero explicit_bzero scabbard_write", Effect::Touch(&[writes(0, Bytes(Arg(1)))])),
    ("memcmp bcmp", Effect::Touch(&[reads(0, Bytes(Arg(2))), reads(1, Bytes(Arg(2)))])),
    ("strlen puts fputs atoi atol atof strdup strtol strtoul strtod strtof", Effect::Touch(&[reads(0, Text)])),
    ("strcpy stpcpy __strcpy_chk", Effect::Touch(&[reads(1, Text), writes(0, Text)])),
    ("scabbard_read", Effect::Touch(&[reads(0, Bytes(Arg(1)))])),
    ("qsort", Effect::Touch(&[reads(0, Product(Arg(1), Arg(2))), writes(0, Product(Arg(1), Arg(2)))])),
    ("getrandom", Effect::Touch(&[writes(0, Result)])),
    // With operator new and operator delete, for objects and for arrays.
    ("malloc _Znwm _Znam", Effect::AllocateHeap(&[Arg(0)])),
    ("calloc", Effect::AllocateHeap(&[Arg(0), Arg(1)])),
    ("aligned_alloc", Effect::AllocateHeap(&[Arg(1)])),
    (
        "free realloc _ZdlPv _ZdaPv _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t",
        Effect::FreeHeap { pointer: Arg(0), size: None },
    ),
    (
        "_ZdlPvm _ZdaPvm _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t",
        Effect::FreeHeap { pointer: Arg(0), size: Some(Arg(1)) },
    ),
    ("fgets", Effect::Touch(&[writes(0, TextIfReturned)])),
    ("fread fread_unlocked", Effect::Touch(&[writes(0, Items(Arg(1)))])),
    ("__fread_chk", Effect::Touch(&[writes(0, Items(Arg(2)))])),
    ("fwrite fwrite_unlocked", Effect::Touch(&[reads(0, Items(Arg(1)))])),
    ("read pread pread64 __read_chk __pread_chk __pread64_chk recv", Effect::Touch(&[writes(1, Result)])),
    ("write pwrite pwrite64 send sendto", Effect::Touch(&[reads(1, Result)])),
    // std::ostream::write
    ("_ZNSo5writeEPKcl", Effect::Touch(&[reads(1, Bytes(Arg(2)))])),
    // With the first use of a function's static variable.
    ("__cxa_guard_release scabbard_release", Effect::Release(Arg(0))),
    ("__cxa_guard_acquire scabbard_acquire", Effect::Acquire(Arg(0))),
    ("scabbard_allocated", Effect::TakePart { start: Arg(0), size: Arg(1), name: Arg(2) }),
    ("scabbard_freed", Effect::GiveBackPart(Arg(0))),
    ("scabbard_start_recording", Effect::SetRecording(true)),
    ("scabbard_stop_recording", Effect::SetRecording(false)),
    // Kokkos::initialize
    ("_ZN6Kokkos10initializeERiPPc _ZN6Kokkos10initializeERKNS_22InitializationSettingsE", Effect::StartKokkos),
    // These print a pointer, or text that the device seldom makes.
    ("printf fprintf __printf_chk __fprintf_chk _ZNSolsEPKv _ZNSo9_M_insertIPKvEERSoT_", Effect::Inert),
];

pub(crate) fn all() -> impl Iterator<Item = (String, Effect)> {
    CALLS.iter().flat_map(|&(names, effect)| names.split(' ').map(move |name| (name.to_owned(), effect)))
}

pub fn replaces_the_process(name: &str) -> bool {
    "execl execle execlp execv execve execveat execvp execvpe fexecve".split(' ').any(|it| it == name)
}
