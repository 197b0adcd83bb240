//! Gives an instrumented kernel its hidden arguments, and queues its compaction.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::gpu::HIDDEN_ARGUMENTS;
use scabbard_api::Arg;

use super::arena::{self, Arena};
use super::drain::{self, Body, Pending};
use super::pinned::Receipt;
use crate::gpu::symbols::Kernel;
use crate::gpu::vendor::{self, Dim3, Imports, Result};
use crate::gpu::work::Issued;
use crate::gpu::{After, Context};
use crate::record::allocations;
use crate::{lock, process};

const COMPACTION_THREADS: std::ops::RangeInclusive<u64> = 64..=16384;
/// What even a launch that has always been tiny may send, such as a new site's text.
const LEAST_PROMISE: u64 = 512;

/// The hidden arguments' values, and the pointers to all the arguments. Both are read only during the launch call.
struct Arguments {
    hidden: Box<[u64; HIDDEN_ARGUMENTS]>,
    pointers: Vec<u64>,
}

pub(crate) fn launch(it: Context, issued: Issued, kernel: &'static Kernel, arguments: Arg, block: Dim3) -> After {
    let fail =
        move |why: String| -> ! { process::give_up(it.call.position, &format!("a kernel cannot be traced: {why}")) };
    let imports = vendor::imports(it.device.vendor).expect("the kernel's own module launches through this vendor");
    let receipt = Receipt::new(imports, issued.device).unwrap_or_else(|why| fail(why));
    let mut slot = lock(arena::slot_of(issued.queue, issued.device));
    let arena = arena::prepare(&mut slot, imports, &receipt, issued.stream, allocations::watched())
        .unwrap_or_else(|why| fail(why));

    let mut all = Arguments { hidden: Box::new([arena.address, 0, 0]), pointers: Vec::new() };
    all.pointers.extend(all.hidden.iter().map(|value| std::ptr::from_ref(value) as u64));
    all.pointers.extend(it.call.arguments.array(arguments).take(kernel.argument_sizes.len()));
    it.call.arguments.set(arguments, all.pointers.as_ptr() as u64);

    Box::new(move |_, succeeded| {
        let arena = slot.as_mut().expect("it was prepared");
        let body = if succeeded {
            *all.hidden = [arena.address, receipt.device_address(), 0];
            compact(imports, arena, kernel, block, &mut all, issued.stream).unwrap_or_else(|why| fail(why))
        } else {
            // An upload from the receipt's slot may still be pending, so the slot is not used again.
            return issued.abandon();
        };
        drain::follow(Pending { issued, receipt, body });
    })
}

/// How much a launch will send is known only afterwards, so it is promised twice the most that its kernel has sent.
/// When the promises would fill half the ring, the stream first waits for a drain.
fn compact(
    imports: &Imports,
    arena: &mut Arena,
    kernel: &'static Kernel,
    block: Dim3,
    all: &mut Arguments,
    stream: u64,
) -> Result<Body> {
    let (budget, most_sent) = (arena.ring.capacity() / 2, kernel.most_sent.load(Relaxed));
    let promise = if most_sent == 0 { budget } else { 2 * most_sent + LEAST_PROMISE };
    arena.promised = arena.promised.min(arena.ring.promised.fetch_add(promise, Relaxed));
    if arena.promised > 0 && arena.promised + promise > budget {
        imports.call_back(stream, drain_in_stream)?;
        arena.promised = 0;
    }
    arena.promised += promise;

    // The program's own block shape is the one that this kernel is known to accept.
    let [width, height, depth] = block.0.map(u64::from);
    let threads = (promise / 4).clamp(*COMPACTION_THREADS.start(), *COMPACTION_THREADS.end());
    let blocks = threads.div_ceil(width * height * depth);
    all.hidden[2] = width | height << 16 | depth << 32 | blocks << 48;
    imports.launch(kernel.handle, blocks as u32, block, &all.pointers, stream)?;
    Ok(Body::Kernel { kernel, ring: arena.ring.clone(), promise })
}

extern "C" fn drain_in_stream(_stream: u64, _status: c_int, _data: u64) {
    crate::thread::guarded(drain::drain);
}
