//! Collectives, sends and receives, as messages between pairs of ranks.

use std::sync::Arc;

use scabbard_api::spmd::{Kind, Pattern, Role, nccl_element_size};

use super::communicators::{self, Communicator, Series, Topic};
use super::reductions::Reduction;
use super::{Error, Result, require};
use crate::{device, memory};

#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Collective(Pattern),
    SendTo(u64),
    ReceiveFrom(u64),
}

pub(super) struct Operation {
    pub(super) communicator: Arc<Communicator>,
    pub(super) stream: u64,
    exchange: Exchange,
    topic: Topic,
    sent: u64,
    received: u64,
    /// Of what one rank sends another.
    block_bytes: u64,
    root: Option<u64>,
    reduction: Option<Reduction>,
    /// What the ranks must agree on, in words. It heads each message.
    terms: String,
}

impl Operation {
    /// `word` gives the call's argument with a role, if it has one.
    pub(super) fn new(name: &str, kind: Kind, word: impl Fn(Role) -> Option<u64>) -> Result<Self> {
        let required = |role| word(role).expect("every operation has it");
        let communicator = communicators::find(required(Role::Comm))?;
        let rank = |role| {
            let rank = word(role).map(|rank| u64::from(rank as u32));
            require(rank.is_none_or(|rank| rank < communicator.size)).map(|()| rank)
        };
        let ty = required(Role::Type) as u32;
        let element_bytes = nccl_element_size(ty.into()).ok_or(Error::InvalidArgument)?;
        let block_bytes = required(Role::Count).saturating_mul(element_bytes);
        let root = rank(Role::Root)?;
        let reduction = match word(Role::Op) {
            Some(operator) => Some(Reduction::new(name, ty, operator as u32)?),
            None => None,
        };

        let mut terms = format!("{block_bytes} bytes");
        let (exchange, series) = match (kind, rank(Role::To)?, rank(Role::From)?) {
            (Kind::Collective(pattern), ..) => {
                terms = format!("{pattern:?} of {terms}");
                (Exchange::Collective(pattern), Series::Collectives)
            }
            (_, Some(to), _) => (Exchange::SendTo(to), Series::To(to)),
            (.., Some(from)) => (Exchange::ReceiveFrom(from), Series::From(from)),
            _ => unreachable!("a message has a peer"),
        };
        if let Some(reduction) = reduction {
            terms += &format!(" of type {ty} by {:?}", reduction.operator);
        }
        if let Some(root) = root {
            terms += &format!(" with root {root}");
        }
        let number = communicator.next(series);
        let operation = Self {
            stream: required(Role::Stream),
            exchange,
            topic: match series {
                Series::Collectives => Topic::Collective(number),
                _ => Topic::Message(number),
            },
            sent: word(Role::Send).unwrap_or(0),
            received: word(Role::Recv).unwrap_or(0),
            block_bytes,
            root,
            reduction,
            terms: terms + "\n",
            communicator,
        };
        operation.check_buffers(name);
        Ok(operation)
    }

    /// Ends the run where a GPU would fault.
    fn check_buffers(&self, name: &str) {
        let own = self.communicator.rank;
        let (sends, receives) = match self.exchange {
            Exchange::SendTo(_) => (true, false),
            Exchange::ReceiveFrom(_) => (false, true),
            Exchange::Collective(_) => (
                self.peers().any(|peer| self.flows(own, peer)),
                self.peers().any(|peer| self.flows(peer, own)),
            ),
        };
        let lacks_one = (sends && self.sent == 0) || (receives && self.received == 0);
        if lacks_one && self.block_bytes > 0 {
            device::stop(&format!("`{name}` was given a null pointer"));
        }
    }

    /// Whether one rank gives another any data.
    fn flows(&self, from: u64, to: u64) -> bool {
        let own = self.communicator.rank;
        match self.exchange {
            Exchange::SendTo(peer) => [from, to] == [own, peer],
            Exchange::ReceiveFrom(peer) => [from, to] == [peer, own],
            Exchange::Collective(Pattern::Broadcast | Pattern::Scatter) => self.root == Some(from),
            Exchange::Collective(Pattern::Gather | Pattern::Reduce) => self.root == Some(to),
            Exchange::Collective(_) => true,
        }
    }

    /// The ranks that it exchanges messages with. Those of a collective all hear from each other,
    /// with data or without, so that each finds out if they disagree.
    fn peers(&self) -> std::ops::Range<u64> {
        match self.exchange {
            Exchange::Collective(_) => 0..self.communicator.size,
            Exchange::SendTo(peer) | Exchange::ReceiveFrom(peer) => peer..peer + 1,
        }
    }

    fn send(&self) {
        use Pattern::{AllToAll, ReduceScatter, Scatter};
        let has_a_block_for_each = matches!(
            self.exchange,
            Exchange::Collective(AllToAll | ReduceScatter | Scatter)
        );
        for peer in self.peers() {
            let mut data = Vec::new();
            if self.flows(self.communicator.rank, peer) {
                let block = if has_a_block_for_each { peer } else { 0 };
                data = memory::read_bytes(self.sent + block * self.block_bytes, self.block_bytes);
            }
            let parts = [self.terms.as_bytes(), &data];
            self.communicator.send(self.topic, peer, &parts);
        }
    }

    fn receive(&self) {
        let mut blocks = Vec::new();
        for peer in self.peers() {
            let Some(mut message) = self.communicator.receive(self.topic, peer) else {
                return;
            };
            self.check_terms(peer, &message);
            message.drain(..self.terms.len());
            if !message.is_empty() {
                blocks.push(message);
            }
        }
        if let Some(reduction) = self.reduction
            && !blocks.is_empty()
        {
            blocks = vec![reduction.apply(&blocks)];
        }
        for (place, block) in (0..).zip(&blocks) {
            memory::write_bytes(self.received + place * self.block_bytes, block);
        }
    }

    fn check_terms(&self, peer: u64, message: &[u8]) {
        if message.starts_with(self.terms.as_bytes()) {
            return;
        }
        let theirs = message.split(|byte| *byte == b'\n').next();
        device::stop(&format!(
            "NCCL's ranks disagree: rank {} has {}, and rank {peer} has {}",
            self.communicator.rank,
            self.terms.trim_end(),
            String::from_utf8_lossy(theirs.unwrap_or_default())
        ));
    }
}

/// For one rank's part of a group. Its sends and receives may be in any order.
pub(super) fn run_together(operations: &[Operation]) {
    for operation in operations {
        if let Exchange::SendTo(_) = operation.exchange {
            operation.send();
        }
    }
    for operation in operations {
        if let Exchange::Collective(_) = operation.exchange {
            operation.send();
            operation.receive();
        }
    }
    for operation in operations {
        if let Exchange::ReceiveFrom(_) = operation.exchange {
            operation.receive();
        }
    }
}
