//! Translates asynchronous copies, the waits for them, and the instructions of clusters. Their
//! builtins are in `copies.c`, `phases.h` and `clusters.h`.

use scabbard_abi::cpu::{Addend, WorkKind};
use scabbard_abi::watch::MemoryOrder;

use crate::emitter::{Emitter, flag, value};
use crate::mnemonic::{Mnemonic, PtxType};
use crate::syntax::PtxOperand::{self, Address, Texel};

const MOST_DIMENSIONS: usize = 5;
/// These change neither a result nor an order here.
const PASSED_OVER: &str = "aligned acquire release relaxed weak cta cluster ca cg tile shared \
    shared::cta shared::cluster global bulk_group mbarrier::complete_tx::bytes L2::64B L2::128B \
    L2::256B L2::cache_hint async";

impl Mnemonic<'_> {
    pub(crate) fn is_asynchronous(&self) -> bool {
        match self.name {
            "cp" | "mbarrier" | "mapa" | "getctarank" => true,
            "fence" | "membar" => self.has("proxy"),
            "barrier" => self.has("cluster"),
            "st" => self.has("async"),
            _ => false,
        }
    }

    /// Whether it has no modifier but these and those that do not matter.
    fn has_only(&self, known: &str) -> bool {
        self.modifiers.iter().all(|modifier| {
            let mut all = known.split(' ').chain(PASSED_OVER.split(' '));
            all.any(|it| it == *modifier)
        })
    }

    fn order_or(&self, usual: MemoryOrder) -> String {
        let order = if self.has("relaxed") {
            MemoryOrder::Relaxed
        } else {
            usual
        };
        (order as u32).to_string()
    }
}

impl Emitter<'_> {
    pub(crate) fn asynchronous(
        &mut self,
        mnemonic: &Mnemonic,
        mut operands: &[PtxOperand],
    ) -> Option<()> {
        if mnemonic.has("L2::cache_hint") {
            (_, operands) = operands.split_last()?;
        }
        match (mnemonic.name, operands) {
            ("cp", [] | [_]) if mnemonic.has("read") => {
                self.groups(WorkKind::BulkReads, mnemonic, operands)
            }
            ("cp", [] | [_]) if mnemonic.has("bulk") => {
                self.groups(WorkKind::BulkCopies, mnemonic, operands)
            }
            ("cp", [barrier]) if mnemonic.has("mbarrier") => {
                let address = self.word(barrier)?;
                self.run(
                    "mbarrier_track_copies",
                    &[address, flag(mnemonic.has("noinc"))],
                )
            }
            ("cp", [] | [_]) => self.groups(WorkKind::Copies, mnemonic, operands),
            ("cp", _) if mnemonic.has("bulk") => self.bulk_copy(mnemonic, operands),
            ("cp", _) if mnemonic.has_only("") => self.copy(operands),
            ("mbarrier", _) => self.mbarrier(mnemonic, operands),
            ("st", [to, from, barrier]) if mnemonic.has_only("v2 v4") => {
                self.store_and_signal(*mnemonic.types.first()?, [to, from, barrier])
            }
            ("fence" | "membar", _) if mnemonic.modifiers.get(1)?.starts_with("async") => {
                self.run("fence_proxies", &[])
            }
            // A copy reads its tensor map afresh, and memory has only one address.
            ("fence" | "membar", _) => Some(()),
            ("barrier", []) if mnemonic.has("wait") => {
                self.run("llvm_nvvm_barrier_cluster_wait", &[])
            }
            ("barrier", []) if mnemonic.has("relaxed") => {
                self.run("llvm_nvvm_barrier_cluster_arrive_relaxed", &[])
            }
            ("barrier", []) => self.run("llvm_nvvm_barrier_cluster_arrive", &[]),
            ("mapa", [to, sources @ ..]) if sources.len() == 2 => {
                self.assign(to, "llvm_nvvm_mapa", sources)
            }
            ("getctarank", [to, sources @ ..]) if sources.len() == 1 => {
                self.assign(to, "llvm_nvvm_getctarank", sources)
            }
            _ => None,
        }
    }

    fn word(&mut self, operand: &PtxOperand) -> Option<String> {
        self.read(operand, PtxType::WORD)
    }

    fn assign(&mut self, to: &PtxOperand, builtin: &str, sources: &[PtxOperand]) -> Option<()> {
        let arguments = self.read_all(sources, PtxType::WORD)?;
        let result = self.call(builtin, &arguments)?;
        self.write(to, PtxType::WORD, &result)
    }

    pub(crate) fn groups(
        &mut self,
        kind: WorkKind,
        mnemonic: &Mnemonic,
        operands: &[PtxOperand],
    ) -> Option<()> {
        let kind = (kind as u32).to_string();
        match operands {
            [] if mnemonic.has("commit_group") => self.run("commit_group", &[kind]),
            [] if mnemonic.has("wait_all") => self.run("llvm_nvvm_cp_async_wait_all", &[]),
            [pending] if mnemonic.has("wait_group") => {
                let pending = self.word(pending)?;
                self.run("wait_for_groups", &[kind, pending])
            }
            _ => None,
        }
    }

    fn copy(&mut self, operands: &[PtxOperand]) -> Option<()> {
        let (common, rest) = operands.split_at_checked(3)?;
        let mut arguments = self.read_all(common, PtxType::WORD)?;
        let size = arguments[2].clone();
        arguments.push(match rest {
            [] => size,
            [ignores_source] if self.is_a_predicate(ignores_source) => {
                let word = self.word(ignores_source)?;
                let holds = self.word_as(&word, "i1")?;
                value!(self, "select i1 {holds}, i64 0, i64 {size}")
            }
            [wanted] => self.word(wanted)?,
            _ => return None,
        });
        self.run("copy_async", &arguments)
    }

    fn bulk_copy(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        if !mnemonic.has_only("bulk tensor 1d 2d 3d 4d 5d multicast::cluster reduce add") {
            return None;
        }
        let [to, from, rest @ ..] = operands else {
            return None;
        };
        let is_a_store = mnemonic.has("bulk_group");
        let (global, shared) = if is_a_store { (to, from) } else { (from, to) };
        let (start, rest) = self.plan(global, rest)?;
        let shared = self.word(shared)?;
        let mut rest = self.read_all(rest, PtxType::WORD)?;
        match (is_a_store, mnemonic.has("reduce"), rest.len()) {
            (true, false, 0) => self.run("store_in_bulk", &[start, shared]),
            (true, true, 0) => {
                let addend = addend_of(mnemonic)? as u32;
                self.run("add_in_bulk", &[start, shared, addend.to_string()])
            }
            (false, false, 1) if !mnemonic.has("global") => {
                self.run("copy_between_blocks", &[shared, start, rest.pop()?])
            }
            (false, false, 1 | 2) => {
                // The barrier, and then the blocks that get a copy.
                let ranks = match rest.get(1) {
                    Some(mask) => value!(self, "and i64 {mask}, {}", u16::MAX),
                    None => "-1".into(),
                };
                self.run("load_in_bulk", &[shared, start, rest.swap_remove(0), ranks])
            }
            _ => None,
        }
    }

    /// Returns where the global memory starts, and the operands that are left.
    fn plan<'a, 'text>(
        &mut self,
        global: &PtxOperand,
        rest: &'a [PtxOperand<'text>],
    ) -> Option<(String, &'a [PtxOperand<'text>])> {
        match global {
            Texel(map, corner) if corner.len() <= MOST_DIMENSIONS => {
                let mut arguments = vec![self.word(map)?, corner.len().to_string()];
                arguments.extend(self.read_all(corner, PtxType::WORD)?);
                arguments.resize(2 + MOST_DIMENSIONS, "0".into());
                Some((self.call("plan_box", &arguments)?, rest))
            }
            Address(_) => {
                let (size, rest) = rest.split_first()?;
                let arguments = [self.word(global)?, self.word(size)?];
                Some((self.call("plan_bytes", &arguments)?, rest))
            }
            _ => None,
        }
    }

    fn mbarrier(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        let action = *mnemonic.modifiers.first()?;
        if !mnemonic.has_only(&format!("{action} expect_tx noComplete parity")) {
            return None;
        }
        match (action, operands) {
            ("init", [_, _]) => self.assign(&PtxOperand::Word("_"), "mbarrier_init", operands),
            ("inval", [_]) => Some(()),
            ("pending_count", [to, _]) => {
                self.assign(to, "llvm_nvvm_mbarrier_pending_count", &operands[1..])
            }
            ("expect_tx" | "complete_tx", [barrier, bytes]) => {
                let mut bytes = self.word(bytes)?;
                if action == "complete_tx" {
                    bytes = value!(self, "sub i64 0, {bytes}");
                }
                let order = mnemonic.order_or(MemoryOrder::Relaxed);
                let arguments = [self.word(barrier)?, "0".into(), flag(false), bytes, order];
                self.run("mbarrier_change", &arguments)
            }
            ("arrive" | "arrive_drop", [token, barrier, amount @ ..]) => {
                let (arrivals, bytes) = match amount {
                    [] => ("1".into(), "0".into()),
                    [bytes] if mnemonic.has("expect_tx") => ("1".into(), self.word(bytes)?),
                    [count] => (self.word(count)?, "0".into()),
                    _ => return None,
                };
                let drops_out = flag(action == "arrive_drop");
                let order = mnemonic.order_or(MemoryOrder::Release);
                let arguments = [self.word(barrier)?, arrivals, drops_out, bytes, order];
                let result = self.call("mbarrier_change", &arguments)?;
                self.write(token, PtxType::WORD, &result)
            }
            // A limit on the time may follow.
            ("test_wait" | "try_wait", [is_over, barrier, phase, ..]) => {
                let builtin = if mnemonic.has("parity") {
                    "mbarrier_test_parity"
                } else {
                    "mbarrier_test_token"
                };
                let order = mnemonic.order_or(MemoryOrder::Acquire);
                let arguments = [self.word(barrier)?, self.word(phase)?, order];
                let result = self.call(builtin, &arguments)?;
                self.write(is_over, PtxType::WORD, &result)
            }
            _ => None,
        }
    }

    fn store_and_signal(
        &mut self,
        ty: PtxType,
        [to, from, barrier]: [&PtxOperand; 3],
    ) -> Option<()> {
        let elements = self.read_all(from.elements(), ty)?;
        let size = elements.len() as u32 * ty.width() / 8;
        if size > 16 || ty.width() < 32 {
            return None;
        }
        let mut arguments = vec![self.word(to)?, size.to_string(), self.word(barrier)?];
        for half in elements.chunks(64 / ty.width() as usize) {
            arguments.push(self.pack(half, ty.width()));
        }
        arguments.resize(5, "0".into());
        self.run("store_and_signal", &arguments)
    }
}

/// A tensor's is in its map.
fn addend_of(mnemonic: &Mnemonic) -> Option<Addend> {
    let Some(ty) = mnemonic.types.first() else {
        return Some(Addend::None);
    };
    match (ty.is_float(), ty.bits) {
        (false, 32) => Some(Addend::Word),
        (false, 64) => Some(Addend::LongWord),
        (true, 32) => Some(Addend::Float),
        (true, 64) => Some(Addend::Double),
        _ => None,
    }
}
