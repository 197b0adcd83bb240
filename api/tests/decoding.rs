//! What the rows of CUDA and HIP make of a call's arguments.

use scabbard_api::gpu::*;
use scabbard_api::{Arguments, Effect, Vendor, describe};

/// Where `memory` starts.
const BASE: u64 = 0x1000;
/// What a register may hold above an `int`.
const JUNK: u64 = 0xdead << 32;

struct Given<'a> {
    words: &'a [u64],
    memory: &'a [u64],
}

impl Arguments for Given<'_> {
    type Word = u64;

    fn count(&self) -> usize {
        self.words.len()
    }

    fn word(&self, position: usize) -> u64 {
        self.words.get(position).copied().unwrap_or(0)
    }

    fn load(&self, address: u64, bytes: u64) -> u64 {
        let word = self.memory[(address - BASE) as usize / 8];
        if bytes == 8 {
            word
        } else {
            u64::from((word >> (address % 8 * 8)) as u32)
        }
    }
}

fn decode(name: &str, words: &[u64], memory: &[u64]) -> GpuCall {
    let Some(Effect::Gpu(function)) = describe(name) else {
        panic!("{name} has no row")
    };
    function.decode(&Given { words, memory })
}

fn transfer(name: &str, words: &[u64], memory: &[u64]) -> Transfer {
    let GpuCall::Transfer(transfer) = decode(name, words, memory) else {
        panic!("{name}")
    };
    transfer
}

fn launch(name: &str, words: &[u64], memory: &[u64]) -> Launch {
    let GpuCall::Launch(launch) = decode(name, words, memory) else {
        panic!("{name}")
    };
    launch
}

fn pair(low: u64, high: u64) -> u64 {
    low | high << 32
}

#[test]
fn every_row_decodes_null_arguments_without_reading_memory() {
    for spelling in spellings() {
        let call = spelling.function().decode(&Given {
            words: &[0; 14],
            memory: &[],
        });
        let default = if spelling.per_thread {
            StreamName::PerThread
        } else {
            StreamName::Legacy
        };
        assert!(
            call.stream().is_none_or(|stream| stream == default),
            "{}",
            spelling.name
        );
    }
}

#[test]
fn a_handle_names_a_default_stream_by_its_value_and_the_functions_suffix() {
    let waited = |name, handle| decode(name, &[handle], &[]).stream().unwrap();
    assert_eq!(waited("cudaStreamSynchronize", 0), StreamName::Legacy);
    assert_eq!(waited("cudaStreamSynchronize", 2), StreamName::PerThread);
    assert_eq!(
        waited("cudaStreamSynchronize_ptsz", 0),
        StreamName::PerThread
    );
    assert_eq!(waited("hipStreamQuery_spt", 1), StreamName::Legacy);
    assert_eq!(
        waited("cuStreamSynchronize", 0x40),
        StreamName::Created(0x40)
    );
}

#[test]
fn only_the_second_version_of_a_context_wait_takes_a_context() {
    let wait = |awaited| GpuCall::Wait {
        awaited,
        polls: false,
    };
    assert_eq!(decode("cuCtxSynchronize", &[7], &[]), wait(Awaited::Device));
    assert_eq!(
        decode("cuCtxSynchronize_v2", &[7], &[]),
        wait(Awaited::Context(7))
    );
}

#[test]
fn a_launch_is_the_same_in_arguments_and_in_a_struct() {
    let words = [
        0x50,
        pair(2, 3),
        JUNK | 4,
        pair(32, 8),
        JUNK | 1,
        0x60,
        JUNK | 96,
        0x70,
    ];
    let in_arguments = launch("cudaLaunchCooperativeKernel", &words, &[]);
    assert_eq!(
        (in_arguments.grid, in_arguments.block),
        (Dim3([2, 3, 4]), Dim3([32, 8, 1]))
    );
    assert_eq!(
        (in_arguments.shared_bytes, in_arguments.stream),
        (96, StreamName::Created(0x70))
    );

    const COOPERATIVE: u64 = 2;
    let memory = [
        pair(2, 3),
        pair(4, 32),
        pair(8, 1),
        96,
        0x70,
        BASE + 56,
        1,
        COOPERATIVE,
        1,
    ];
    assert_eq!(
        launch("cudaLaunchKernelExC", &[BASE, 0x50, 0x60], &memory),
        in_arguments
    );
}

#[test]
fn a_dim3_may_be_one_parameter() {
    let launch = launch("hipLaunchKernel", &[0x50, 0, 0, 0x60, 0, 0x70], &[]);
    assert_eq!(
        (launch.arguments, launch.stream),
        (0x60, StreamName::Created(0x70))
    );
}

#[test]
fn a_modules_launch_finds_its_packed_arguments() {
    let words = [0x50, 1, 1, 1, 64, 1, 1, 0, 0x70, 0, BASE];
    let launch = launch(
        "hipModuleLaunchKernel",
        &words,
        &[1, 0x900, 2, BASE + 40, 3, 24],
    );
    assert_eq!(
        (launch.kind, launch.packed_arguments),
        (LaunchKind::Prebuilt, Some((0x900, 24)))
    );
}

#[test]
fn a_box_is_the_same_in_each_of_its_forms() {
    let (to, from) = (0x8000, 0x4000);
    let plain = transfer(
        "cudaMemcpy2D",
        &[to + 512 + 4, 512, from, 64, 16, 3, 4],
        &[],
    );
    const DEVICE: u64 = 2;
    const HOST: u64 = 1;
    let source = [0, 0, HOST, from, 0, 0, 64];
    let target = [4, 1, DEVICE, 0, to, 0, 512];
    let driver = transfer(
        "cuMemcpy2D_v2",
        &[BASE],
        &[&source[..], &target, &[16, 3]].concat(),
    );
    assert_eq!(driver.movement, plain.movement);

    let source = [0, 0, 0, 0, from, 64, 16, 0];
    let target = [0, 4, 1, 0, to, 512, 16, 0];
    let runtime = transfer(
        "hipMemcpy3D",
        &[BASE],
        &[&source[..], &target, &[16, 3, 1]].concat(),
    );
    assert_eq!(runtime.movement, plain.movement);
    assert_eq!(
        transfer("cudaMemcpy3D", &[0], &[]).movement,
        Err(Unreadable::Invalid)
    );
}

#[test]
fn a_wide_fill_counts_elements() {
    let fill = transfer("cuMemsetD32Async", &[0x8000, JUNK | 7, 10, 0x70], &[])
        .movement
        .unwrap();
    assert_eq!(
        fill.contents,
        Contents::Pattern {
            value: 7,
            element_bytes: 4
        }
    );
    assert_eq!(fill.shape.bytes(), 40);
}

#[test]
fn whether_a_copy_blocks_depends_on_its_vendor_its_form_and_its_memory() {
    use Memory::*;
    let rules = |name: &str, to, from, source_device| {
        let vendor = if name.starts_with("hip") {
            Vendor::Hip
        } else {
            Vendor::Cuda
        };
        let to = Placement {
            memory: to,
            device: 0,
        };
        let from = Placement {
            memory: from,
            device: source_device,
        };
        transfer(name, &[], &[]).rules(vendor, 64, to, Some(from))
    };
    assert_eq!(
        rules("cudaMemcpy", Device, Pageable, 0).blocking,
        Blocking::UntilStaged
    );
    assert_eq!(
        rules("cudaMemcpy", Device, Device, 0).blocking,
        Blocking::No
    );
    assert_eq!(
        rules("cudaMemcpyAsync", Pinned, Pageable, 0).blocking,
        Blocking::UntilDone
    );
    assert_eq!(
        rules("hipMemcpyAsync", Device, Pageable, 0).blocking,
        Blocking::UntilRead
    );
    assert_eq!(
        rules("hipMemcpy", Device, Device, 1).blocking,
        Blocking::UntilDone
    );
    assert_eq!(
        rules("hipMemcpy2D", Device, Device, 1).blocking,
        Blocking::No
    );
    assert_eq!(
        rules("hipMemcpyPeer", Device, Device, 1).blocking,
        Blocking::No
    );
    assert!(rules("cudaMemcpyPeer", Device, Device, 1).serialises_devices);
    assert!(!rules("cudaMemcpyPeerAsync", Device, Device, 1).serialises_devices);
}
