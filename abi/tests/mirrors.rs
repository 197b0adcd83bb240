//! Holds the C headers that mirror this crate's layouts to them, by compiling static assertions.

use std::io::Write;
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use scabbard_abi::MarkKind;
use scabbard_abi::cpu::{
    self, ArrayHeader, Block, Capacity, MemoryType, Pause, Row, Space, Stop, Threads, Traits,
};
use scabbard_abi::gpu::{self, Arena, notice, record};

/// Conditions in C, about one header.
struct Assertions {
    source: String,
}

impl Assertions {
    fn about(header: &str) -> Self {
        Self {
            source: format!("#include <stddef.h>\n#include \"{header}\"\n"),
        }
    }

    fn holds(&mut self, condition: &str) {
        self.source += &format!("static_assert({condition});\n");
    }

    fn equal(&mut self, in_c: &str, in_rust: impl std::fmt::Display) {
        self.holds(&format!("{in_c} == {in_rust}"));
    }

    #[track_caller]
    fn compile(self) {
        // The layouts need nothing from CUDA's header but this.
        let stand_ins =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(std::thread::current().name().unwrap());
        std::fs::create_dir_all(&stand_ins).unwrap();
        std::fs::write(
            stand_ins.join("cuda_runtime_api.h"),
            "typedef int cudaError_t;\n",
        )
        .unwrap();
        let llvm =
            PathBuf::from(std::env::var_os("SCABBARD_LLVM").unwrap_or("/usr/lib/llvm-22".into()));
        let mut clang = Command::new(llvm.join("bin/clang"))
            .args(["-std=gnu23", "-fsyntax-only", "-xc", "-", "-I..", "-I"])
            .arg(stand_ins)
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        clang
            .stdin
            .take()
            .unwrap()
            .write_all(self.source.as_bytes())
            .unwrap();
        let output = clang.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

fn field_size<Struct, Field>(_: fn(&Struct) -> &Field) -> usize {
    size_of::<Field>()
}

/// The C struct starts with the Rust one's fields, all of which must be named.
macro_rules! starts_alike {
    ($c:ident, $name:expr, $ty:ident { $($field:ident),+ }) => {
        let _names_every_field = |$ty { $($field: _),+ }: $ty| ();
        $(
            let field = stringify!($field);
            $c.equal(&format!("offsetof(struct {}, {field})", $name), offset_of!($ty, $field));
            let size = field_size(|it: &$ty| &it.$field);
            $c.equal(&format!("sizeof(((struct {}*)0)->{field})", $name), size);
        )+
    };
}

/// The same, for a C struct of the same name that has nothing more.
macro_rules! is_alike {
    ($c:ident, $ty:ident { $($field:ident),+ }) => {
        starts_alike!($c, stringify!($ty), $ty { $($field),+ });
        $c.equal(concat!("sizeof(struct ", stringify!($ty), ")"), size_of::<$ty>());
    };
}

const PAUSES: [(&str, Pause); 11] = [
    ("BARRIER", Pause::Barrier),
    ("MASKED_EXCHANGE", Pause::MaskedExchange),
    ("LOCKSTEP_EXCHANGE", Pause::LockstepExchange),
    ("CONVERGE", Pause::Converge),
    ("POLL", Pause::Poll),
    ("EXIT", Pause::Exit),
    ("TRAP", Pause::Trap),
    ("ASSERTION", Pause::Assertion),
    ("WARP_BARRIER", Pause::WarpBarrier),
    ("WAVEFRONT_FENCE", Pause::WavefrontFence),
    ("UNSUPPORTED", Pause::Unsupported),
];

#[test]
fn the_cpu_devices_scheduler() {
    let mut c = Assertions::about("cpu-device/retarget/builtins/scheduler.h");
    is_alike!(
        c,
        Threads {
            stops,
            given,
            exchanged
        }
    );
    is_alike!(
        c,
        Row {
            first,
            count,
            answer,
            index,
            from
        }
    );
    is_alike!(
        c,
        Block {
            grid_size,
            size,
            index,
            warp_size,
            shared,
            dynamic_shared,
            dynamic_shared_bytes,
            shadow_distance,
            written_mark,
            exchanged,
            named_barriers,
            grid_workspace,
            locals,
            doubtful,
            block_count,
            is_planned,
            fragments,
            cluster_size,
            next_thread,
            device,
            row
        }
    );
    c.equal("THREAD_SLOTS", cpu::THREAD_SLOTS);
    c.equal("RESERVED_SHARED_BYTES", cpu::RESERVED_SHARED_BYTES);
    c.equal("AT_A_COUNTING_BARRIER", Pause::AT_A_COUNTING_BARRIER);
    c.equal("FOR_ITS_CLUSTER", Pause::FOR_ITS_CLUSTER);
    for (name, pause) in PAUSES {
        c.equal(name, pause as u32);
        assert_eq!(Stop::new(pause, 7).why(), pause);
    }
    c.equal("GLOBAL", Space::Global as u32);
    c.equal("SHARED", Space::Shared as u32);
    c.equal("PRIVATE", Space::Private as u32);
    c.compile();
}

#[test]
fn the_cpu_devices_units() {
    use scabbard_abi::cpu::{Addend, WorkKind};
    use scabbard_abi::watch::MemoryOrder;

    let mut c = Assertions::about("cpu-device/retarget/builtins/units.h");
    c.equal(
        "FRAGMENT_REGISTERS",
        scabbard_abi::matrix::FRAGMENT_REGISTERS,
    );
    c.equal("BULK_PIECE_BYTES", cpu::BULK_PIECE_BYTES);
    c.equal("RELAXED", MemoryOrder::Relaxed as u32);
    c.equal("ACQUIRE", MemoryOrder::Acquire as u32);
    c.equal("RELEASE", MemoryOrder::Release as u32);
    c.equal("COPIES", WorkKind::Copies as u32);
    c.equal("NO_ADDEND", Addend::None as u32);
    c.equal("WORD", Addend::Word as u32);
    c.equal("LONG_WORD", Addend::LongWord as u32);
    c.equal("SINGLE", Addend::Float as u32);
    c.equal("DOUBLE", Addend::Double as u32);
    c.compile();
}

#[test]
fn the_cpu_devices_arrays() {
    let mut c = Assertions::about("cpu-device/retarget/builtins/texture.h");
    starts_alike!(
        c,
        "Image",
        ArrayHeader {
            data,
            pitch,
            width,
            height,
            texel_bytes
        }
    );
    c.compile();
}

#[test]
fn the_cpu_devices_queries() {
    let mut c = Assertions::about("cpu-device/runtime/api/internals.h");
    is_alike!(
        c,
        Traits {
            architecture,
            warp_size,
            static_shared_bytes,
            most_threads
        }
    );
    is_alike!(
        c,
        Capacity {
            multiprocessors,
            threads_per_multiprocessor,
            shared_bytes_per_block,
            reserved_shared_bytes
        }
    );
    c.equal("PAGEABLE", MemoryType::Pageable as u32);
    c.equal("PINNED", MemoryType::Pinned as u32);
    c.equal("DEVICE", MemoryType::Device as u32);
    c.equal("MANAGED", MemoryType::Managed as u32);
    c.compile();
}

#[test]
fn the_gpus_arena() {
    let mut c = Assertions::about("runtime-device/c/arena.h");
    starts_alike!(
        c,
        "Arena",
        Arena {
            watched,
            site_keys,
            new_sites,
            page_keys,
            used_pages,
            moves,
            pages,
            descriptors,
            ring,
            ring_consumed,
            site_slots,
            page_slots,
            descriptors_per_shard,
            ring_words
        }
    );
    c.holds(&format!(
        "sizeof(struct Arena) <= {}",
        gpu::ARENA_HEADER_BYTES
    ));
    c.equal("sizeof(struct Descriptor)", gpu::DESCRIPTOR_BYTES);
    c.equal("sizeof(struct Receipt)", 16);
    c.equal("offsetof(struct Receipt, done)", 0);
    c.equal("offsetof(struct Receipt, notices)", 4);
    c.equal("offsetof(struct Receipt, ring_end)", 8);
    c.equal("SHARDS", gpu::SHARDS);
    c.equal("WATCHED_RANGES", gpu::WATCHED_RANGES);
    c.equal("offsetof(struct Receipt, inputs)", 16);
    c.equal("sizeof(struct Move)", gpu::MOVE_BYTES);
    c.equal("PAGE_BITS", gpu::PAGE_BITS);
    c.equal("SENDS_THE_PLAN", gpu::SENDS_THE_PLAN);
    c.equal("PLANNED_SITES", gpu::PLANNED_SITES);
    c.equal("EARLY", gpu::channel::EARLY);
    c.equal("ELEMENT_SHIFT_MASK", gpu::channel::ELEMENT_SHIFT_MASK);
    c.equal("SITE_SHIFT", gpu::channel::SITE_SHIFT);
    c.holds(&format!(
        "(PLANNED_SITES + {}) << SITE_SHIFT <= WRITTEN_CHANNEL",
        gpu::MAX_SITE_SLOTS
    ));
    c.equal("CROWDED", notice::CROWDED);
    c.equal("PLAN", record::PLAN);
    c.equal("CHECKS", gpu::behaviour(MarkKind::Load));
    c.equal("WRITES", gpu::behaviour(MarkKind::Store));
    c.equal("(CHECKS | WRITES)", gpu::behaviour(MarkKind::Update));
    c.equal("ARENA_FULL", notice::ARENA_FULL);
    c.equal("RING_FULL", notice::RING_FULL);
    c.equal("HANDED_OFF", notice::HANDED_OFF);
    c.equal("UNSUPPORTED", notice::UNSUPPORTED);
    c.equal("SITE", record::SITE);
    c.equal("RUN", record::RUN);
    c.equal("PAGE", record::PAGE);
    c.equal("FULL_PAGE", record::FULL_PAGE);
    c.compile();
}
