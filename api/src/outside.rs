//! The calls by which a program deals with the world outside its memory. What they do or return may
//! depend on what has finished by then, so a wait before one is never called needless.

use scabbard_abi::CallNotice;

use crate::{Effect, describe};

struct Names {
    /// Each may also have `__` before it, and `64`, `_chk`, `_2` or `_unlocked` after it.
    of_the_c_library: &'static str,
    prefixes: &'static str,
    /// In lower case, as Fortran's bindings have them.
    prefixes_in_jobs: &'static str,
}

const CLOCKS: Names = Names {
    of_the_c_library: "time clock times ftime gettimeofday clock_gettime timespec_get getrusage",
    prefixes: "llvm.readcyclecounter llvm.readsteadycounter llvm.x86.rdtsc omp_get_wtime \
        _ZNSt6chrono3_V2 _ZNSt3__16chrono12steady_clock3now _ZNSt3__16chrono12system_clock3now \
        _gfortran_system_clock _gfortran_cpu_time _gfortran_date_and_time",
    prefixes_in_jobs: "mpi_wtime",
};

/// A ready send needs its receive to have begun, and a buffered one needs earlier messages to have
/// left.
const OTHERS: Names = Names {
    of_the_c_library: "sleep usleep nanosleep clock_nanosleep thrd_sleep printf fprintf dprintf \
        vprintf vfprintf vdprintf wprintf fwprintf puts fputs putchar putc fputc fwrite fflush \
        perror syslog warn warnx scanf fscanf vscanf vfscanf fread fgets fgetc getc getchar \
        getline getdelim fopen freopen fclose open openat creat close read write pread pwrite \
        readv writev preadv pwritev send sendto sendmsg recv recvfrom recvmsg connect accept fsync \
        fdatasync sync msync truncate ftruncate flock lockf fcntl stat lstat fstat fstatat access \
        unlink remove rename mkdir rmdir link symlink opendir readdir shm_unlink sem_open system \
        popen fork kill _exit _Exit quick_exit",
    prefixes: "_ZNSo _ZNSi _ZSt16__ostream_insert _ZStls _ZStrs _ZSt4endl _ZSt5flush _ZSt7getline \
        _ZNSt13basic_filebuf _ZNSt13basic_fstream _ZNSt14basic_ifstream _ZNSt14basic_ofstream \
        _ZNSt10filesystem _gfortran_st_ _gfortran_execute_command_line _gfortran_flush \
        _gfortran_stop _gfortran_error_stop",
    prefixes_in_jobs: "mpi_file_ mpi_abort mpi_test mpi_iprobe mpi_improbe mpi_request_get_status \
        mpi_parrived mpi_waitany mpi_waitsome mpi_win_test mpi_cancel mpi_rsend mpi_irsend \
        mpi_bsend mpi_ibsend mpi_start mpi_pcontrol shmem_global_exit",
};

pub fn notice_of(name: &str) -> CallNotice {
    if ["mmap", "shmat"].contains(&plain_name(name)) {
        CallNotice::MapsMemory
    } else if CLOCKS.has(name) {
        CallNotice::ReadsAClock
    } else if OTHERS.has(name) || withdraws_something(name) {
        CallNotice::DealsWithTheOutside
    } else {
        CallNotice::None
    }
}

/// Whether it is a GPU's call that takes away what unfinished work may be using, such as a texture
/// object or a module, or that a profiler goes by. Streams and events outlive their handles.
fn withdraws_something(name: &str) -> bool {
    const VENDORS: [&str; 5] = ["cu", "hip", "roc", "nccl", "nvshmem"];
    const VERBS: &str = "Destroy _destroy Unload Unregister Unmap Close Release Disable Reset \
        FreeArray Finalize _finalize Profiler";
    VENDORS.iter().any(|it| name.starts_with(it))
        && VERBS.split_whitespace().any(|it| name.contains(it))
        && !name.contains("StreamDestroy")
        && !name.contains("EventDestroy")
}

/// Whether it is a GPU's wait, copy or fill, or a job's barrier.
pub fn may_get_advice(name: &str) -> bool {
    let words = ["Synchronize", "Memcpy", "Memset", "_Barrier", "_barrier"];
    words.iter().any(|word| name.contains(word))
        && matches!(describe(name), Some(Effect::Gpu(_) | Effect::Spmd(Some(_))))
}

impl Names {
    fn has(&self, name: &str) -> bool {
        let has_one_of = |text: &str, prefixes: &str| {
            let mut prefixes = prefixes.split_whitespace();
            prefixes.any(|prefix| text.starts_with(prefix))
        };
        let lower_case = name.to_ascii_lowercase();
        let plain = plain_name(name);
        has_one_of(name, self.prefixes)
            || has_one_of(lower_case.trim_start_matches('p'), self.prefixes_in_jobs)
            || self
                .of_the_c_library
                .split_whitespace()
                .any(|it| it == plain)
    }
}

/// The C library's headers turn a call into one of its variants.
fn plain_name(mut name: &str) -> &str {
    for prefix in ["__isoc99_", "__isoc23_", "__"] {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    for suffix in ["_chk", "_2", "_unlocked", "64"] {
        name = name.strip_suffix(suffix).unwrap_or(name);
    }
    name
}

#[cfg(test)]
mod tests {
    use super::{CallNotice, notice_of};

    #[test]
    fn variants_count_and_calls_that_only_use_memory_do_not() {
        let clocks = "PMPI_Wtime mpi_wtime_f08_ _ZNSt6chrono3_V212steady_clock3nowEv";
        let files = "__fprintf_chk __isoc23_fscanf fopen64 __open64_2";
        for (names, notice) in [
            (clocks, CallNotice::ReadsAClock),
            (files, CallNotice::DealsWithTheOutside),
            ("cudaDestroyTextureObject", CallNotice::DealsWithTheOutside),
            ("cudaStreamDestroy", CallNotice::None),
            ("mmap64", CallNotice::MapsMemory),
            ("snprintf memcpy MPI_Send timer rand", CallNotice::None),
        ] {
            for name in names.split_whitespace() {
                assert!(notice_of(name) == notice, "{name}");
            }
        }
    }
}
