//! The inline assembly of AMD's libraries: waits, the block's barrier, and one load or store. What
//! does anything else stays as it is, and is reported if a thread reaches it.

use scabbard_ir::{InlineAssembly, IrBuilder, Value};

use super::access::{Access, load_in_pieces, store_in_pieces};

/// The host has no wider atomic access. A kernel with atomics runs on one core, and its threads do
/// not pause between the pieces, so they never see a part of a value.
const WIDEST_ACCESS: u64 = 8;

struct MemoryInstruction {
    is_load: bool,
    bits: u32,
    is_signed: bool,
}

impl MemoryInstruction {
    fn named(mnemonic: &str) -> Option<Self> {
        let ["flat" | "global" | "ds", operation, size] =
            mnemonic.split('_').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_load = match operation {
            "load" | "read" => true,
            "store" | "write" => false,
            _ => return None,
        };
        let bits = match size {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 8,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 16,
            "dword" | "b32" => 32,
            "dwordx2" | "b64" => 64,
            "dwordx4" | "b128" => 128,
            _ => return None,
        };
        Some(Self {
            is_load,
            bits,
            is_signed: ["sbyte", "sshort", "i8", "i16"].contains(&size),
        })
    }
}

fn is_a_wait(statement: &str) -> bool {
    statement.starts_with("s_wait")
}

/// Whether it does nothing here, as the intrinsics in [`super::HINTS`].
fn is_a_hint(statement: &str) -> bool {
    is_a_wait(statement) || statement.starts_with("s_nop") || statement.starts_with("s_setprio")
}

pub(super) fn translate(call: Value, assembly: &InlineAssembly) -> Result<(), String> {
    let mut statements = Vec::new();
    for line in assembly.text.lines() {
        let (code, _comment) = line.split_once(';').unwrap_or((line, ""));
        if !code.trim().is_empty() {
            statements.push(code.trim());
        }
    }
    let ends_with_a_wait = statements.last().is_some_and(|last| is_a_wait(last));
    statements.retain(|statement| !is_a_hint(statement));
    let builder = IrBuilder::before(call);
    match statements[..] {
        [] if call.ty().is_void() => call.erase(),
        ["s_barrier"] if call.ty().is_void() => {
            builder.call_named("llvm.amdgcn.s.barrier", call.ty(), &[]);
            call.erase();
        }
        // With no wait of its own, the access would still be under way when the assembly ends.
        [statement] if ends_with_a_wait => translate_access(call, statement, assembly, &builder)?,
        _ => {}
    }
    Ok(())
}

fn translate_access(
    call: Value,
    statement: &str,
    assembly: &InlineAssembly,
    builder: &IrBuilder,
) -> Result<(), String> {
    let device = builder.module;
    let words: Vec<_> = statement
        .split([' ', '\t', ','])
        .filter(|word| !word.is_empty())
        .collect();
    // A load's one output is numbered before its inputs, so both kinds have these operands.
    let [mnemonic, "$0", "$1", ref modifiers @ ..] = words[..] else {
        return Ok(());
    };
    let Some(instruction) = MemoryInstruction::named(mnemonic) else {
        return Ok(());
    };
    let arguments = call.arguments();
    let has_its_operands = if instruction.is_load {
        !arguments.is_empty() && !call.ty().is_void() && !call.ty().is_aggregate()
    } else {
        arguments.len() >= 2 && call.ty().is_void()
    };
    let moves_the_address = |word: &&str| word.starts_with("offset") || word.contains(['$', '[']);
    if !has_its_operands
        || !arguments[0].ty().is_pointer()
        || modifiers.iter().any(moves_the_address)
    {
        return Ok(());
    }

    // The compiler has no atomics of 128 bits, so this is how libraries write them. Not all
    // processors need a modifier for that.
    let is_a_wide_atomic = instruction.bits == 128 && assembly.constraints.contains("~{memory}");
    let device_scopes = ["glc", "sc1", "scope:SCOPE_DEV", "scope:SCOPE_SYS"];
    let is_coherent = is_a_wide_atomic || modifiers.iter().any(|it| device_scopes.contains(it));
    let access_at = |offset, _| Access {
        address: builder.offset(arguments[0], device.u64(offset)),
        condition: device.bool(true),
        is_coherent,
    };
    let ty = device.int(instruction.bits);
    let mut result = None;
    if instruction.is_load {
        let mut loaded = load_in_pieces(ty, WIDEST_ACCESS, access_at, builder)?;
        if instruction.is_signed {
            loaded = builder.sign_extend(loaded, device.int(32));
        }
        result = Some(builder.convert(loaded, call.ty()));
    } else {
        let value = builder.convert(arguments[1], ty);
        store_in_pieces(value, WIDEST_ACCESS, access_at, builder)?;
    }
    super::replace(call, result);
    Ok(())
}
