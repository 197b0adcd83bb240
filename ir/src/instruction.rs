//! Reads and changes instructions.

use llvm_sys::core::*;
use llvm_sys::debuginfo::{LLVMInstructionGetDebugLoc, LLVMInstructionSetDebugLoc};

use crate::{BasicBlock, DebugLocation, Opcode, Ordering, Type, Value, shim};

/// Instructions.
impl Value {
    pub fn block(self) -> BasicBlock {
        BasicBlock::new(llvm!(LLVMGetInstructionParent(self.raw())))
    }

    pub fn next(self) -> Option<Self> {
        Self::maybe(llvm!(LLVMGetNextInstruction(self.raw())))
    }

    pub fn location(self) -> Option<DebugLocation> {
        DebugLocation::maybe(llvm!(LLVMInstructionGetDebugLoc(self.raw())))
    }

    pub fn set_location(self, location: DebugLocation) {
        llvm!(LLVMInstructionSetDebugLoc(self.raw(), location.raw()));
    }

    fn metadata_id(self, kind: &str) -> u32 {
        llvm!(LLVMGetMDKindIDInContext(
            self.context(),
            kind.as_ptr().cast(),
            kind.len() as u32
        ))
    }

    pub fn remove_metadata(self, kind: &str) {
        let id = self.metadata_id(kind);
        llvm!(LLVMSetMetadata(self.raw(), id, std::ptr::null_mut()));
    }

    /// Attaches empty metadata. Copies of the instruction have it too, but not its replacements.
    pub fn tag(self, kind: &str) {
        let empty = llvm!(LLVMMDNodeInContext2(
            self.context(),
            std::ptr::null_mut(),
            0
        ));
        let empty = llvm!(LLVMMetadataAsValue(self.context(), empty));
        llvm!(LLVMSetMetadata(self.raw(), self.metadata_id(kind), empty));
    }

    pub fn has_tag(self, kind: &str) -> bool {
        !llvm!(LLVMGetMetadata(self.raw(), self.metadata_id(kind))).is_null()
    }

    /// Removes the flags and metadata that make some operands or results undefined, such as `nsw`
    /// and `inbounds`.
    pub fn drop_promises(self) {
        llvm!(shim::scabbard_drop_promises(self.raw()));
    }

    /// A volatile or atomic load counts as writing.
    pub fn may_write(self) -> bool {
        llvm!(shim::scabbard_may_write(self.raw()))
    }

    /// Whether the two would give the same result from the same operands.
    pub fn is_the_same_operation_as(self, other: Self) -> bool {
        llvm!(shim::scabbard_is_the_same_operation(
            self.raw(),
            other.raw()
        ))
    }

    /// The lane or field, if this takes a fixed one from a vector or a struct.
    pub fn extracted_index(self) -> Option<u32> {
        match self.opcode()? {
            Opcode::LLVMExtractElement => self.operand(1).as_integer()?.try_into().ok(),
            Opcode::LLVMExtractValue => Some(llvm!(*LLVMGetIndices(self.raw()))),
            _ => None,
        }
    }

    /// Of a `shufflevector`: the lanes that it picks. Those of its second operand are numbered
    /// after those of its first.
    pub fn shuffled_lanes(self) -> Vec<u32> {
        let mask = (0..llvm!(LLVMGetNumMaskElements(self.raw())))
            .map(|index| llvm!(LLVMGetMaskValue(self.raw(), index)));
        mask.filter_map(|lane| lane.try_into().ok()).collect()
    }

    pub fn erase(self) {
        self.detach_users();
        llvm!(LLVMInstructionEraseFromParent(self.raw()));
    }

    /// `None` unless this is an atomic access or a fence.
    pub fn ordering(self) -> Option<Ordering> {
        let ordering = match self.opcode()? {
            Opcode::LLVMAtomicCmpXchg => llvm!(LLVMGetCmpXchgSuccessOrdering(self.raw())),
            Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMAtomicRMW | Opcode::LLVMFence => {
                llvm!(LLVMGetOrdering(self.raw()))
            }
            _ => return None,
        };
        (ordering != Ordering::LLVMAtomicOrderingNotAtomic).then_some(ordering)
    }

    /// Empty for the whole system.
    pub fn sync_scope(self) -> String {
        llvm!(shim::scabbard_sync_scope(self.raw()).string())
    }

    pub fn allocated_type(self) -> Type {
        Type(llvm!(LLVMGetAllocatedType(self.raw())))
    }

    /// Of an integer comparison.
    pub fn comparison(self) -> crate::Comparison {
        llvm!(LLVMGetICmpPredicate(self.raw()))
    }

    /// Of an `or`: that no bit is set on both sides.
    pub fn is_disjoint(self) -> bool {
        llvm!(LLVMGetIsDisjoint(self.raw())) != 0
    }

    /// Of a division or a shift to the right: that it leaves no remainder.
    pub fn is_exact(self) -> bool {
        llvm!(LLVMGetExact(self.raw())) != 0
    }

    /// Replaces an `atomicrmw` with a plain load and a store.
    pub fn make_plain(self) {
        llvm!(shim::scabbard_make_plain(self.raw()));
    }

    pub fn is_exchange(self) -> bool {
        self.opcode() == Some(Opcode::LLVMAtomicRMW)
            && llvm!(LLVMGetAtomicRMWBinOp(self.raw()))
                == crate::AtomicOperation::LLVMAtomicRMWBinOpXchg
    }

    pub fn is_volatile_access(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMLoad | Opcode::LLVMStore))
            && llvm!(LLVMGetVolatile(self.raw())) != 0
    }

    pub fn make_volatile(self) {
        llvm!(LLVMSetVolatile(self.raw(), 1));
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke))
    }

    /// Whether this is a call that nothing may come between and the return.
    pub fn must_be_a_tail_call(self) -> bool {
        self.opcode() == Some(Opcode::LLVMCall)
            && llvm!(LLVMGetTailCallKind(self.raw()))
                == llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail
    }

    /// The function that this calls, if it is a direct call.
    pub fn callee(self) -> Option<Self> {
        self.is_call()
            .then(|| self.called())
            .filter(|called| called.is_function())
    }

    /// Empty unless this calls an intrinsic.
    pub fn intrinsic_name(self) -> String {
        match self.callee() {
            Some(callee) if callee.is_intrinsic() => callee.name(),
            _ => String::new(),
        }
    }

    /// Of a `getelementptr`: what its first index counts.
    pub fn indexed_type(self) -> Type {
        debug_assert_eq!(self.opcode(), Some(Opcode::LLVMGetElementPtr));
        Type(llvm!(LLVMGetGEPSourceElementType(self.raw())))
    }

    /// The offset and type of the field, if this is the address of a field of a struct that the
    /// source declares.
    pub fn field(self) -> Option<(u64, Type)> {
        if self.opcode()? != Opcode::LLVMGetElementPtr {
            return None;
        }
        let record = llvm!(LLVMGetGEPSourceElementType(self.raw()));
        let is_struct =
            llvm!(LLVMGetTypeKind(record)) == llvm_sys::LLVMTypeKind::LLVMStructTypeKind;
        let [_, element, field] = self.operands()[..] else {
            return None;
        };
        if !is_struct || llvm!(LLVMIsLiteralStruct(record)) != 0 || !element.is_null() {
            return None;
        }
        let field = field.as_integer()? as u32;
        let offset = self
            .block()
            .function()
            .module()
            .field_offset(Type(record), field);
        Some((offset, Type(llvm!(LLVMStructGetTypeAtIndex(record, field)))))
    }
}

/// Calls.
impl Value {
    /// A function, a pointer or inline assembly.
    pub fn called(self) -> Self {
        Self::new(llvm!(LLVMGetCalledValue(self.raw())))
    }

    pub fn arguments(self) -> Vec<Self> {
        (0..llvm!(LLVMGetNumArgOperands(self.raw())) as usize)
            .map(|index| self.operand(index))
            .collect()
    }

    /// False if it cannot be done.
    pub fn inline(self) -> bool {
        llvm!(shim::scabbard_inline(self.raw()))
    }

    pub fn only_reads_argument(self, index: usize) -> bool {
        llvm!(shim::scabbard_call_only_reads(self.raw(), index as u32))
    }

    pub fn may_touch_arguments(self) -> bool {
        llvm!(shim::scabbard_call_touches_arguments(self.raw()))
    }
}
