//! Graphs. The runtime keeps them itself, and the vendor never sees one.
//!
//! A vendor's graph fixes its kernels' arguments, but each launch of an instrumented kernel needs
//! hidden arguments of its own. So a launch *replays* the nodes as ordinary traced calls, on streams
//! and events that give exactly the graph's edges.
//!
//! Work that a prebuilt library puts on a capturing stream cannot be replayed, and ends the run.

mod actions;
mod capture;
mod editing;
mod executables;
mod memory;
mod nodes;
mod objects;
mod questions;
mod replay;
mod replayed_calls;
mod schedule;
mod store;

use scabbard_api::Vendor;
use scabbard_api::gpu::{GpuCall, GraphCall};
use scabbard_trace::ThreadId;

pub(super) use self::capture::is_capturing;
use self::nodes::Graph;
use self::store::Store;
use super::context::CallContext;
use crate::call::{CallOrigin, ProgramCall};
use crate::ffi::write_result;
use crate::thread::with_state;

/// The error is one of the vendors' codes, which agree.
type Result<Value = ()> = std::result::Result<Value, i32>;
const INVALID_VALUE: i32 = 1;

/// The call's status, if it is about graphs or is being captured, and so must not reach the vendor.
pub(super) fn intercept(program_call: ProgramCall, vendor: Vendor, call: &GpuCall) -> Option<i32> {
    let may_be_ours = match *call {
        GpuCall::Graph(_) => true,
        GpuCall::ValueBatch { .. } => program_call.origin == CallOrigin::Instrumented,
        GpuCall::Free { pointer, .. } | GpuCall::FreeOnStream { pointer, .. } => {
            memory::find(pointer).is_some()
        }
        _ => false,
    };
    if program_call.origin == CallOrigin::Graph || !(may_be_ours || capture::is_under_way()) {
        return None;
    }
    let (context, thread) =
        with_state(|state| (CallContext::new(state, program_call, vendor), state.id()))?;
    let result = match call {
        // To a library the stream must seem as it does to the driver, which knows of no capture.
        GpuCall::Graph(GraphCall::DescribeCapture { .. }) if context.is_prebuilt() => return None,
        GpuCall::Graph(graph_call) => apply(context, thread, graph_call),
        _ => match captured(context, thread, call) {
            Some(result) => result,
            None if may_be_ours => apply_outside_graphs(context, call)?,
            None => return None,
        },
    };
    Some(result.err().unwrap_or(0))
}

fn captured(context: CallContext, thread: ThreadId, call: &GpuCall) -> Option<Result> {
    capture::intercept(context, context.key(thread, super::stream_of(call)?), call)
}

fn apply_outside_graphs(context: CallContext, call: &GpuCall) -> Option<Result> {
    Some(match *call {
        GpuCall::Free { pointer, .. } => memory::find(pointer)?.free(context, None),
        GpuCall::FreeOnStream { pointer, stream } => {
            memory::find(pointer)?.free(context, Some(stream))
        }
        // Each operation is work of its own, so that a write passes on what a wait before it learnt.
        GpuCall::ValueBatch {
            stream,
            operations: Some(ref operations),
        } => replayed_calls::use_values(context, operations, stream.handle()),
        _ => Err(INVALID_VALUE),
    })
}

fn give<Value>(out: u64, value: Value) -> Result {
    if write_result(out, value) {
        Ok(())
    } else {
        Err(INVALID_VALUE)
    }
}

#[rustfmt::skip]
fn apply(context: CallContext, thread: ThreadId, call: &GraphCall) -> Result {
    use GraphCall::*;
    let key = |stream| context.key(thread, stream);
    let vendor = context.device.vendor;
    match *call {
        BeginCapture { stream, graph, dependencies } => capture::begin(key(stream), graph, dependencies),
        EndCapture { stream, out } => capture::end(key(stream), out),
        DescribeCapture { stream, answers } => capture::describe(key(stream), answers),
        UpdateCapture { stream, dependencies, replaces } => capture::update(key(stream), dependencies, replaces),

        Create { out } => give(out, Store::get().add(Graph::default())),
        Clone { out, graph } => give(out, editing::clone(graph)?),
        Destroy { handle } => executables::destroy_either(context, handle),
        Print { graph, path } => questions::print(graph, path),

        AddNode { out, graph, dependencies, ref node } => give(out, editing::add_node(context, graph, dependencies, node)?),
        SetNode { executable, node, ref new } => editing::set_node(context, executables::locate(executable, node)?, new),
        RemoveNode { node } => editing::remove_node(node),
        SetAttribute { node, id, value } => editing::set_attribute(context, node, id, value),
        CopyAttributes { to, from } => editing::copy_attributes(context, to, from),
        SetEnabled { executable, node, is_enabled } => editing::set_enabled(executables::locate(Some(executable), node)?, is_enabled),
        ChangeEdges { graph, earlier, later, adds } => editing::change_edges(graph, earlier, later, adds),
        CreateCondition { out, graph, default } => give(out, editing::create_condition(context, graph, default)?),

        GetNode { node, expected, out } => questions::describe_node(vendor, node, expected, out),
        GetType { node, out } => give(out, Store::get().node(node)?.action.node_type().number(vendor)),
        GetAttribute { node, id, out } => give(out, questions::attribute(node, id)?),
        GetEnabled { executable, node, out } => {
            let node = executables::locate(Some(executable), node)?;
            give(out, u32::from(Store::get().node(node)?.is_enabled))
        }
        FindInClone { out, node, clone } => give(out, Store::get().counterpart(node, clone)?),
        List { listing, of, out, later_out, edges_out, count } => questions::list(listing, of, [out, later_out, edges_out], count),

        Instantiate { out, graph, flags, result_out } => executables::instantiate(out, graph, flags, result_out),
        GetFlags { executable, out } => give(out, u64::from(executables::flags_of(executable)?)),
        Launch { executable, stream } => executables::launch(context, executable, key(stream), stream.handle()),
        Upload { executable } => executables::flags_of(executable).map(drop),
        Update { executable, graph, out } => executables::update(context, executable, graph, out),

        GetMemoryAttribute { device, id, out } => give(out, memory::attribute(device, id)?),
        ResetMemoryPeak { device, id } => memory::reset_peak(device, id),
        TrimMemory { device } => {
            memory::trim(context, device);
            Ok(())
        }
        UserObject(call) => objects::apply(call),
    }
}
