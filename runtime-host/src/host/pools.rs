//! A pool's announcements. Those about ordinary host memory mean nothing: it always counts as written.

use scabbard_api::Arg;

use crate::calls::Call;
use crate::record::allocations;
use crate::thread::State;

pub(crate) fn take(state: &mut State, call: Call, start: Arg, size: Arg, name: Arg) {
    let (start, arguments) = (call.arguments.get(start), call.arguments);
    let Ok(whole) = allocations::find(start) else { return };
    let name = (arguments.get(name) != 0).then(|| arguments.text(name).to_string_lossy());
    state.catch_up();
    whole.add_part(
        start..whole.addresses.end.min(start.saturating_add(arguments.get(size))),
        name.as_deref(),
        call.position,
        false,
    );
}

pub(crate) fn give_back(state: &mut State, start: u64) {
    state.catch_up();
    allocations::find(start).into_iter().for_each(|whole| whole.end_parts(start..start + 1));
}
