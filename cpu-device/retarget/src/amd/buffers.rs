//! AMD's buffer instructions, which reach memory through a descriptor of 128 bits. An access beyond
//! the descriptor's range is no error: a load gives zero, and a store is dropped. Kernels rely on
//! that at the edges of their tiles, so only the accesses that pass are checked.
//!
//! Clang's descriptors are pointers, which on the host have only 64 bits. So each is traced to the
//! call that made it, once all is inlined. One that was kept in memory or chosen by a branch is
//! reported as unsupported. So are the instructions that convert formats or write to shared memory.

use scabbard_ir::Opcode::{LLVMOr, LLVMPtrToInt, LLVMShl};
use scabbard_ir::{IrBuilder, Module, Value};
use scabbard_ptx::BUILTIN_PREFIX;

use super::access::{Access, load_in_pieces, store_in_pieces};
use crate::builtins::ThreadBuiltins;

const DESCRIPTOR_SPACE: u32 = 8;
/// The range is checked for each piece of this many bytes.
const CHECKED_BYTES: u64 = 4;
/// Bits of an instruction's cache policy.
const GLC: u64 = 1;
const SC1: u64 = 1 << 4;
const VOLATILE: u64 = 1 << 31;

#[derive(Clone, Copy)]
enum Operation {
    Load,
    Store,
    /// As `atomicrmw` spells it.
    Update(&'static str),
    CompareAndSwap,
}

impl Operation {
    /// `words` follow `buffer` in the intrinsic's name.
    fn named(words: &[&str]) -> Option<Self> {
        let update = match words {
            [_, "format" | "lds" | "async", ..] => return None,
            ["load", ..] => return Some(Self::Load),
            ["store", ..] => return Some(Self::Store),
            ["atomic", "cmpswap", ..] => return Some(Self::CompareAndSwap),
            ["atomic", update, ..] => *update,
            _ => return None,
        };
        let spellings = [
            ("swap", "xchg"),
            ("add", "add"),
            ("sub", "sub"),
            ("smin", "min"),
            ("smax", "max"),
            ("umin", "umin"),
            ("umax", "umax"),
            ("and", "and"),
            ("or", "or"),
            ("xor", "xor"),
            ("inc", "uinc_wrap"),
            ("dec", "udec_wrap"),
            ("fadd", "fadd"),
            ("fmin", "fmin"),
            ("fmax", "fmax"),
        ];
        let (_, spelling) = spellings.into_iter().find(|(name, _)| *name == update)?;
        Some(Self::Update(spelling))
    }

    /// How many arguments come before the descriptor.
    fn data_arguments(self) -> usize {
        match self {
            Self::Load => 0,
            Self::Store | Self::Update(_) => 1,
            Self::CompareAndSwap => 2,
        }
    }
}

/// Where an instruction reaches.
struct Place {
    descriptor: Value,
    /// A raw buffer has none.
    index: Option<Value>,
    offset: Value,
    scalar_offset: Value,
    is_coherent: bool,
}

impl Place {
    /// `arguments` start at the descriptor.
    fn of(call: Value, arguments: &[Value], builder: &IrBuilder) -> Option<Self> {
        let (index, offset, scalar_offset, policy) = match *arguments {
            [_, offset, scalar, policy] => (None, offset, scalar, policy),
            [_, index, offset, scalar, policy] => (Some(index), offset, scalar, policy),
            _ => return None,
        };
        let device_scope = if super::has_scope_bits(call) {
            SC1
        } else {
            GLC
        };
        // A policy that is a function's parameter is no constant until that is inlined.
        let policy = policy.as_integer().unwrap_or(0);
        Some(Self {
            descriptor: builder.convert(arguments[0], builder.module.int(128)),
            index,
            offset,
            scalar_offset,
            is_coherent: policy & (device_scope | VOLATILE) != 0,
        })
    }

    fn access(&self, piece_offset: u64, bytes: u64, builder: &IrBuilder) -> Access {
        let device = builder.module;
        let low = builder.convert(self.descriptor, device.int(64));
        let high = builder.convert(builder.shift_down(self.descriptor, 64), device.int(64));
        let is_indexed = device.bool(self.index.is_some());
        let index = self.index.unwrap_or(device.u32(0));
        let offset = builder.add(self.offset, device.u32(piece_offset as u32));
        let bytes = device.u32(bytes as u32);
        Access {
            condition: builder.call_named(
                &format!("{BUILTIN_PREFIX}buffer_holds"),
                device.int(1),
                &[low, high, is_indexed, index, offset, bytes],
            ),
            address: builder.call_named(
                &format!("{BUILTIN_PREFIX}buffer_address"),
                device.pointer(),
                &[low, index, offset, self.scalar_offset],
            ),
            is_coherent: self.is_coherent,
        }
    }
}

/// Does nothing to any other call.
pub(super) fn translate(call: Value) -> Result<(), String> {
    let name = call.intrinsic_name();
    let words: Vec<_> = name.split('.').filter(|word| *word != "ptr").collect();
    let ["llvm", "amdgcn", "raw" | "struct", "buffer", rest @ ..] = &words[..] else {
        return Ok(());
    };
    let Some(operation) = Operation::named(rest) else {
        return Ok(());
    };
    let builder = IrBuilder::before(call);
    let arguments = call.arguments();
    let (data, rest) = arguments.split_at(operation.data_arguments());
    let Some(place) = Place::of(call, rest, &builder) else {
        return Ok(());
    };
    let access_at = |offset, bytes| place.access(offset, bytes, &builder);
    let whole = || access_at(0, builder.module.stored_size(data[0].ty()));
    let result = match operation {
        Operation::Load => Some(load_in_pieces(
            call.ty(),
            CHECKED_BYTES,
            access_at,
            &builder,
        )?),
        Operation::Store => {
            store_in_pieces(data[0], CHECKED_BYTES, access_at, &builder)?;
            None
        }
        Operation::Update(update) => Some(whole().update(update, data[0], &builder)?),
        Operation::CompareAndSwap => Some(whole().compare_and_swap(data[1], data[0], &builder)?),
    };
    super::replace(call, result);
    Ok(())
}

/// To be called once all is inlined, and before anything has simplified the descriptors' bits.
pub(crate) fn fill_in_descriptors(device: Module, runtime: &ThreadBuiltins) {
    for cast in device.instructions() {
        if cast.opcode() != Some(LLVMPtrToInt)
            || cast.operand(0).ty().address_space() != Some(DESCRIPTOR_SPACE)
        {
            continue;
        }
        let builder = IrBuilder::before(cast);
        let maker = cast.operand(0);
        let is_made_here = maker.is_instruction()
            && maker
                .intrinsic_name()
                .starts_with("llvm.amdgcn.make.buffer.rsrc");
        let bits = if is_made_here {
            builder.convert(descriptor_bits(maker, &builder), cast.ty())
        } else {
            let what = "a buffer descriptor that was kept in memory or chosen by a branch";
            builder.call(runtime.unsupported, &[device.add_text(what)]);
            cast.ty().zero()
        };
        super::replace(cast, Some(bits));
    }
}

fn descriptor_bits(maker: Value, builder: &IrBuilder) -> Value {
    let device = builder.module;
    let whole = device.int(128);
    // The base, the stride, the number of records and the flags, each with its position and width.
    let fields = [(0, 48), (48, 16), (64, 32), (96, 32)];
    let mut bits = whole.zero();
    for (argument, (position, width)) in maker.arguments().into_iter().zip(fields) {
        let field = builder.convert(builder.convert(argument, device.int(width)), whole);
        let placed = builder.binary(LLVMShl, field, whole.constant(position));
        bits = builder.binary(LLVMOr, bits, placed);
    }
    bits
}
