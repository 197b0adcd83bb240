//! Numbers the chains of calls that threads are seen in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_abi::{MOST_CALLS, ThreadSlot};

use crate::lock;

/// A recursion that branches would make no end of them. Later ones are left empty.
const MOST_CHAINS: usize = 1 << 14;

/// The default has no calls.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct CallChain(u32);

type Calls = &'static [usize];

#[derive(Default)]
struct Table {
    numbers: FxHashMap<Calls, CallChain>,
    chains: Vec<Calls>,
}

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

impl CallChain {
    /// The addresses of the plugin's frames, outermost first.
    pub(crate) fn calls(self) -> Calls {
        self.0.checked_sub(1).map_or(&[], |index| lock(&TABLE).chains[index as usize])
    }
}

/// One thread's view, which spares the table's lock.
#[derive(Default)]
pub(crate) struct CallChains {
    pub(crate) slot: Option<&'static ThreadSlot>,
    known: FxHashMap<Calls, CallChain>,
    scratch: Vec<usize>,
}

impl CallChains {
    /// The calls around `caller`, or all of them if that is not the latest.
    pub(crate) fn current(&mut self, caller: usize) -> CallChain {
        let calls = self.slot.and_then(|slot| slot.calls[..MOST_CALLS].get(..slot.depth.load(Relaxed)));
        self.scratch.clear();
        self.scratch.extend(calls.unwrap_or_default().iter().map(|call| call.load(Relaxed) as usize));
        self.scratch.pop_if(|latest| *latest == caller);
        if self.scratch.is_empty() {
            return CallChain::default();
        } else if let Some(chain) = self.known.get(&self.scratch[..]) {
            return *chain;
        }
        let mut table = lock(&TABLE);
        let (calls, chain) = match table.numbers.get_key_value(&self.scratch[..]) {
            Some((calls, chain)) => (*calls, *chain),
            None if table.chains.len() == MOST_CHAINS => return CallChain::default(),
            None => {
                let (calls, chain) = (&*self.scratch.clone().leak(), CallChain(table.chains.len() as u32 + 1));
                table.chains.push(calls);
                table.numbers.insert(calls, chain);
                (calls, chain)
            }
        };
        self.known.insert(calls, chain);
        chain
    }
}
