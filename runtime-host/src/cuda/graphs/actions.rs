//! From a call's description of a node to what that node does.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use scabbard_api::gpu::{Launch, NewNode};

use super::memory::{self, GraphMemory};
use super::nodes::{Action, Graph, KernelArguments};
use super::store::Store;
use super::{INVALID_VALUE, Result, give};
use crate::cuda::context::CallContext;
use crate::cuda::transfers;
use crate::devices::kernels;
use crate::process;

/// What is copied of an argument whose size is not known: all that a kernel could take, before CUDA
/// 12.1.
const LARGEST_ARGUMENT: usize = 4096;
const INVALID_DEVICE_FUNCTION: i32 = 98;

/// For a node of `graph`.
pub(super) fn of_node(context: CallContext, graph: u64, node: &NewNode) -> Result<Action> {
    let name = context.call.name;
    Ok(match *node {
        NewNode::Empty => Action::Nothing,
        NewNode::Kernel(launch) => of_launch(context, launch)?,
        NewNode::Transfer(transfer) => {
            Action::Transfer(transfers::locate(context, transfer).ok_or(INVALID_VALUE)?)
        }
        NewNode::Host { function: 0, .. } | NewNode::Invalid => return Err(INVALID_VALUE),
        NewNode::Host { function, data } => Action::Host { function, data },
        NewNode::Child { graph: child } => Action::Child(Store::get().copy(child, graph)?),
        NewNode::RecordEvent { event } => Action::RecordEvent(event),
        NewNode::WaitForEvent { event } => Action::WaitForEvent(event),
        NewNode::Values(ref operations) => Action::Values(operations[..].into()),
        NewNode::Allocate {
            out,
            size,
            device,
            peers,
        } => {
            let memory = GraphMemory::new(context, size, device, peers)?;
            give(out, memory.address())?;
            Action::Allocate { name, memory }
        }
        NewNode::Free { pointer } => {
            let memory = memory::find(pointer).ok_or(INVALID_VALUE)?;
            if frees(Store::get().graph(graph)?, &memory) {
                return Err(INVALID_VALUE);
            }
            Action::Free { name, memory }
        }
        NewNode::Conditional {
            condition,
            kind,
            body_count,
            bodies_out,
        } => {
            let bodies = new_bodies(graph, condition, body_count)?;
            give(bodies_out, bodies.as_ptr())?;
            Action::Conditional {
                condition,
                kind,
                bodies,
            }
        }
        NewNode::Semaphores => process::give_up(
            context.call.position,
            "a graph's node for external semaphores is not supported",
        ),
    })
}

fn frees(graph: &Graph, wanted: &Arc<GraphMemory>) -> bool {
    graph.live_nodes().any(
        |(_, node)| matches!(&node.action, Action::Free { memory, .. } if Arc::ptr_eq(memory, wanted)),
    )
}

fn new_bodies(graph: u64, condition: u64, count: u32) -> Result<Arc<[u64]>> {
    let mut store = Store::get();
    // A condition belongs to its node's graph, or to one around that.
    let mut owner = store.graph(graph)?;
    while !owner
        .conditions
        .iter()
        .any(|it| it.memory.address() == condition)
    {
        let parent = owner.parent;
        owner = store.graph(parent)?;
    }
    let mut bodies = Vec::new();
    for _ in 0..count {
        bodies.push(store.add(Graph {
            parent: graph,
            ..Graph::default()
        }));
    }
    Ok(bodies.into())
}

fn of_launch(context: CallContext, launch: Launch) -> Result<Action> {
    if launch.kernel == 0 {
        return Err(INVALID_DEVICE_FUNCTION);
    }
    let Some(kernel) = kernels::find(launch.kernel) else {
        process::give_up(context.call.position, "a graph holds a prebuilt kernel")
    };
    if launch.packed_arguments.is_some() {
        let why = "a graph holds a kernel whose arguments are packed into one buffer";
        process::give_up(context.call.position, why);
    }
    let pointers = readable(launch.arguments, 8 * kernel.argument_sizes.len());
    let mut arguments = Vec::new();
    for (pointer, size) in pointers.as_chunks().0.iter().zip(kernel.argument_sizes) {
        let size = if *size == 0 {
            LARGEST_ARGUMENT
        } else {
            *size as usize
        };
        arguments.push(readable(u64::from_ne_bytes(*pointer), size));
    }
    Ok(Action::Kernel {
        launch,
        arguments: Arc::new(KernelArguments::new(arguments)),
    })
}

/// The bytes at `address`, and zeros for any that cannot be read. A pipe tells which, where a load
/// would crash.
fn readable(address: u64, size: usize) -> Box<[u8]> {
    const PAGE: u64 = 4096;
    let mut bytes = vec![0; size];
    let mut done = 0;
    let (mut reader, writer) = std::io::pipe().expect("a pipe can be made");
    while done < size {
        let at = address.wrapping_add(done as u64);
        let length = (size - done).min((PAGE - at % PAGE) as usize);
        // SAFETY: the system checks the address, and fails if it is bad.
        let sent = unsafe { libc::write(writer.as_raw_fd(), at as *const _, length) };
        if sent != length as isize || reader.read_exact(&mut bytes[done..][..length]).is_err() {
            break;
        }
        done += length;
    }
    bytes.into()
}
