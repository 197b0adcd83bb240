//! Says what change to the program would remove a race.

use scabbard_findings::words::{line_of, thread};
use scabbard_findings::{NamedStream, Participant, SourcePlace, Sources, Who, streams};
use scabbard_trace::QueueRole;

use super::Race;

pub(super) fn fix(race: &Race, sources: &Sources) -> String {
    let Race { first, second, .. } = race;
    if race.target.is_some() {
        return format!(
            "complete the access at {} with a fence, flush, unlock or quiet, and have the ranks \
             synchronise between it and {}",
            issue_of(first),
            issue_of(second)
        );
    }
    // If a call is known to come before the target construct, it is the call that is not complete.
    let is_an_open_call = matches!(first.who, Who::Call { .. }) && race.are_issued_in_order;
    if !is_an_open_call {
        for (region, other) in [(first, second), (second, first)] {
            if is_a_target_construct(region) {
                return order_target_construct(region, other);
            }
        }
    }
    if let Some(fix) = order_kernels(first, second) {
        return fix;
    }
    if !race.are_issued_in_order {
        return order_threads(first, second, sources);
    }
    match &first.who {
        Who::Call { name, .. } => format!(
            "complete the `{name}` at {}, with its wait, flush or quiet, before {}",
            issue_of(first),
            issue_of(second)
        ),
        Who::Work { stream, .. } => wait_for_work(first, stream, second, sources),
        Who::Thread(_) => order_threads(first, second, sources),
    }
}

/// The line at which a thread made the access, or asked for it.
fn issue_of(participant: &Participant) -> String {
    let place: &SourcePlace = match &participant.who {
        Who::Work { issued_at, .. } => issued_at,
        Who::Thread(_) | Who::Call { .. } => &participant.place,
    };
    line_of(place)
}

fn issuer_of(participant: &Participant) -> String {
    match participant.who {
        Who::Thread(id) | Who::Work { thread: id, .. } => thread(id),
        Who::Call { .. } => format!("the thread at {}", issue_of(participant)),
    }
}

fn is_a_target_construct(participant: &Participant) -> bool {
    participant
        .who
        .stream()
        .is_some_and(|stream| stream.role == QueueRole::Region)
}

/// For the launches that a stream's usual order does not cover.
fn order_kernels(first: &Participant, second: &Participant) -> Option<String> {
    let earlier = first.who.stream()?.role;
    let later = second.who.stream()?.role;
    if later == QueueRole::Early {
        return Some(format!(
            "call `cudaGridDependencySynchronize()` before {}, since the launch at {} may start \
             before earlier work has ended",
            line_of(&second.place),
            issue_of(second)
        ));
    }
    let fix = match (earlier == QueueRole::Nested, later == QueueRole::Nested) {
        (true, true) => format!(
            "make the launches at {} and {} from one block and on one stream, or put the second \
             on `cudaStreamTailLaunch`",
            issue_of(first),
            issue_of(second)
        ),
        (false, true) => format!(
            "if the kernel at {} makes the launch at {}, finish {} first, with a barrier for \
             other threads, or launch on `cudaStreamTailLaunch`. Otherwise order their streams",
            issue_of(first),
            issue_of(second),
            line_of(&first.place)
        ),
        (_, false) => return None,
    };
    Some(fix)
}

fn order_target_construct(region: &Participant, other: &Participant) -> String {
    format!(
        "wait for the target construct at {} before {}, with a `taskwait` or a `depend` clause, \
         or drop its `nowait`",
        issue_of(region),
        issue_of(other)
    )
}

/// No wait for the device can help while the thread that is to wait may get there before the work
/// has been issued.
fn order_threads(first: &Participant, second: &Participant, sources: &Sources) -> String {
    let until = match &first.who {
        Who::Thread(_) => format!("is past {}", issue_of(first)),
        Who::Call { name, .. } => format!("has completed the `{name}` at {}", issue_of(first)),
        Who::Work { stream, .. } => {
            format!(
                "has issued the work at {} and waited for {}",
                issue_of(first),
                streams::name(stream, sources)
            )
        }
    };
    format!(
        "order the host threads, as with a join, a barrier or a condition variable: make {} wait \
         before {} until {} {until}",
        issuer_of(second),
        issue_of(second),
        issuer_of(first)
    )
}

/// `first` is work on `stream`.
fn wait_for_work(
    first: &Participant,
    stream: &NamedStream,
    second: &Participant,
    sources: &Sources,
) -> String {
    let api = &*stream.api;
    let name = streams::name(stream, sources);
    let after = issue_of(first);
    let before = issue_of(second);
    let Some(later_stream) = second.who.stream() else {
        return match stream.role {
            _ if api == "cl" => format!("call `clFinish` on {name} before {before}"),
            QueueRole::Default if stream.device != 0 => {
                format!(
                    "call `{api}DeviceSynchronize()` for device {} before {before}",
                    stream.device
                )
            }
            QueueRole::Default => format!("call `{api}DeviceSynchronize()` before {before}"),
            QueueRole::Early | QueueRole::Nested => {
                format!("wait for the stream that the kernel was launched on before {before}")
            }
            QueueRole::Graph => {
                format!("wait for the stream that the graph was launched on before {before}")
            }
            _ => format!("call `{api}StreamSynchronize` on {name} before {before}"),
        };
    };
    if api == "cl" {
        format!("put the event of the command at {after} in the wait list at {before}")
    } else if stream.role == QueueRole::Graph && later_stream.role == QueueRole::Graph {
        format!("add an edge between the graph's nodes from {after} and {before}")
    } else {
        let later_name = streams::name(later_stream, sources);
        format!(
            "call `{api}EventRecord` on {name} after {after}, and `{api}StreamWaitEvent` on \
             {later_name} before {before}"
        )
    }
}
