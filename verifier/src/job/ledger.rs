//! One rank's *ledger*: the sends, receives and collectives that it began, and its waits for them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::SourcePlace;
use scabbard_trace::{Amount, CallSite, Operation, ProgressEvent, Signature, Wait};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Inconsistent;
use crate::catalog::Catalog;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub(crate) entries: Vec<Entry>,
    /// Those that have returned.
    pub(crate) waits: Vec<LedgerWait>,
    /// Those that the rank was in when its trace ended, if nothing else in it could go on.
    pub(crate) stalled: Vec<LedgerWait>,
    pub(crate) calls: Vec<NamedCall>,
    signatures: Vec<Signature>,
    /// The sources and tags of the messages that wildcards have got, by entry.
    pub(crate) envelopes: FxHashMap<u32, (u32, u64)>,
    pub(crate) truncated_in: Option<u32>,
    pub(crate) is_concurrent: bool,
    pub(crate) has_unseen: bool,
    pub(crate) has_exited: bool,
    #[serde(skip)]
    call_indices: FxHashMap<CallSite, u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) operation: Operation,
    /// An index into the ledger's calls.
    pub(crate) call: u32,
    pub(crate) is_cancelled: bool,
    /// A wait for it has returned.
    pub(crate) is_complete: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LedgerWait {
    pub(crate) call: u32,
    /// How many entries had begun by then.
    pub(crate) begun: u32,
    pub(crate) entries: SmallVec<[u32; 4]>,
    pub(crate) needs_all: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NamedCall {
    pub(crate) name: Arc<str>,
    pub(crate) place: Arc<SourcePlace>,
}

impl Ledger {
    pub(crate) fn call_of(&self, entry: u32) -> &NamedCall {
        &self.calls[self.entries[entry as usize].call as usize]
    }

    pub(crate) fn signature(&self, amount: Amount) -> &Signature {
        &self.signatures[amount.signature as usize]
    }

    /// Whether the rank will begin nothing more.
    pub(crate) fn has_finished(&self) -> bool {
        let last = self.entries.last();
        self.has_exited || last.is_some_and(|entry| entry.operation == Operation::Finish)
    }

    /// Whether the trace ends in a wait for one of this group's collectives.
    pub(crate) fn is_stalled_on(&self, wanted: u64) -> bool {
        let mut awaited = self.stalled.iter().flat_map(|wait| &wait.entries);
        awaited.any(|index| matches!(self.entries[*index as usize].operation, Operation::Collective { group, .. } if group == wanted))
    }

    pub(super) fn apply(
        &mut self,
        event: ProgressEvent,
        catalog: &Catalog,
    ) -> Result<(), Inconsistent> {
        self.stalled.clear();
        match event {
            ProgressEvent::Signature(signature) => self.signatures.push(signature),
            ProgressEvent::Begin { operation, call } => {
                if let Operation::Send {
                    amount: Some(amount),
                    ..
                }
                | Operation::Receive {
                    amount: Some(amount),
                    ..
                } = operation
                {
                    self.check(amount)?;
                }
                let call = self.index_of_call(call, catalog)?;
                self.entries.push(Entry {
                    operation,
                    call,
                    is_cancelled: false,
                    is_complete: false,
                });
            }
            ProgressEvent::Matched { age, from, tag } => {
                let index = self.index_of(age)?;
                self.entries[index as usize].is_cancelled = false;
                self.envelopes.insert(index, (from, tag));
            }
            ProgressEvent::Cancel { age } => {
                let index = self.index_of(age)?;
                self.entries[index as usize].is_cancelled = true;
            }
            ProgressEvent::Accept { age, amount, call } => {
                self.check(amount)?;
                let call = self.index_of_call(call, catalog)?;
                let index = self.index_of(age)?;
                let entry = &mut self.entries[index as usize];
                entry.call = call;
                if let Operation::Receive { amount: room, .. } = &mut entry.operation {
                    *room = Some(amount);
                }
            }
            ProgressEvent::Waited(wait) => {
                let wait = self.resolve(wait, catalog)?;
                for index in &wait.entries {
                    self.entries[*index as usize].is_complete = true;
                }
                self.waits.push(wait);
            }
            ProgressEvent::Stalled(waits) => {
                for wait in waits {
                    let wait = self.resolve(wait, catalog)?;
                    self.stalled.push(wait);
                }
            }
            ProgressEvent::Concurrent => self.is_concurrent = true,
            ProgressEvent::Unseen => self.has_unseen = true,
            ProgressEvent::Truncated(call) => {
                self.truncated_in = Some(self.index_of_call(call, catalog)?)
            }
            ProgressEvent::Exited => self.has_exited = true,
        }
        Ok(())
    }

    fn check(&self, amount: Amount) -> Result<(), Inconsistent> {
        if amount.signature as usize >= self.signatures.len() {
            return Err(Inconsistent("a message has a datatype that is not defined"));
        }
        Ok(())
    }

    fn index_of(&self, age: u64) -> Result<u32, Inconsistent> {
        let count = self.entries.len() as u64;
        if age >= count {
            return Err(Inconsistent("an operation that never began is waited for"));
        }
        u32::try_from(count - 1 - age).map_err(|_| Inconsistent("a rank has over 2^32 operations"))
    }

    fn index_of_call(&mut self, call: CallSite, catalog: &Catalog) -> Result<u32, Inconsistent> {
        if let Some(index) = self.call_indices.get(&call) {
            return Ok(*index);
        }
        let index = self.calls.len() as u32;
        self.calls.push(NamedCall {
            name: catalog.name(call.name)?,
            place: catalog.place(call.site)?,
        });
        self.call_indices.insert(call, index);
        Ok(index)
    }

    fn resolve(&mut self, wait: Wait, catalog: &Catalog) -> Result<LedgerWait, Inconsistent> {
        let mut entries = SmallVec::new();
        for age in wait.ages {
            entries.push(self.index_of(age)?);
        }
        Ok(LedgerWait {
            call: self.index_of_call(wait.call, catalog)?,
            begun: self.entries.len() as u32,
            entries,
            needs_all: wait.needs_all,
        })
    }
}
