//! Reads gcc's x86-64 assembly, and picks out the instructions that the runtime must hear of.
//!
//! With `-dP`, each instruction comes after a comment that holds its RTL, which is gcc's own
//! description of it:
//!
//! ```text
//! #(call_insn 24 22 26 2 (call (mem:QI (symbol_ref:DI ("g") ...)) (const_int 48 [0x30]))
//! #    "a.c":6:60 898 {*call}
//! #    (expr_list:DI (use (reg:DI 5 di)) (nil)))
//!     call    g@PLT
//! ```

use std::collections::HashSet;

use anyhow::{Result, bail};
use scabbard_abi::{MAX_WRAPPED_ARGUMENTS, MarkKind};

use super::hooks::{Atomic, Hook, MemoryAccess};
use super::statements::LineAndColumn;

/// With its number, it labels an event's instruction.
pub(super) const LABEL: &str = "scabbard.event.";
const ARGUMENT_REGISTERS: [&str; 6] = ["di", "si", "dx", "cx", "r8", "r9"];

pub(super) struct GccAssembly<'a> {
    pub(super) lines: Vec<AssemblyLine<'a>>,
}

pub(super) struct AssemblyLine<'a> {
    pub(super) text: &'a str,
    pub(super) event: Option<InstructionEvent<'a>>,
}

pub(super) enum InstructionEvent<'a> {
    Hook(MemoryAccess),
    Atomic(Atomic),
    Call(CallInstruction<'a>),
    /// The instruction itself accesses the memory at this operand, with no hook before it.
    Unhooked(&'a str, MemoryAccess),
    /// The instruction loads what the latest hook announced.
    VolatileLoad,
}

pub(super) struct CallInstruction<'a> {
    pub(super) target: CallTarget<'a>,
    /// How many of the argument registers it uses.
    pub(super) registers: u8,
    /// A bit for each that holds less than a word.
    pub(super) narrow_registers: u8,
    /// A bit for each of its arguments in registers, in their order, that is in a vector register
    /// instead.
    pub(super) real_arguments: u16,
    pub(super) stack_words: u32,
    pub(super) is_variadic: bool,
    pub(super) result_is_narrow: bool,
}

#[derive(Clone, Copy)]
pub(super) enum CallTarget<'a> {
    Named(&'a str),
    /// The operand that holds its address.
    Pointer(&'a str),
}

impl CallInstruction<'_> {
    /// Whether each argument is one word, and their order is known. It is not, once the stack holds
    /// a struct or a `long double`, or holds integers while vector registers hold other arguments.
    pub(super) fn has_plain_arguments(&self) -> bool {
        let words = u32::from(self.registers) + self.real_arguments.count_ones() + self.stack_words;
        let stack_holds_later_words =
            self.registers == 6 && self.real_arguments == 0 && !self.is_variadic;
        words as usize <= MAX_WRAPPED_ARGUMENTS
            && (self.stack_words == 0 || stack_holds_later_words)
    }
}

impl<'a> GccAssembly<'a> {
    pub(super) fn parse(text: &'a str, unhooked: &HashSet<LineAndColumn>) -> Result<Self> {
        let mut lines = Vec::new();
        let mut rtl = String::new();
        let mut is_the_users_assembly = false;
        let mut pushes = 0;
        for text in text.lines() {
            if text == "#APP" || text == "#NO_APP" {
                is_the_users_assembly = text == "#APP";
                rtl.clear();
            } else if text.starts_with('#') && !is_the_users_assembly {
                if text.starts_with("#(") {
                    rtl.clear();
                }
                rtl.push_str(&text[1..]);
                continue;
            }
            let is_an_instruction = text.starts_with('\t') && !text.starts_with("\t.");
            if is_an_instruction && !rtl.is_empty() {
                let without_comment = text.split("\t#").next().unwrap_or(text).trim_end();
                let mut line = AssemblyLine::of_instruction(without_comment, &Rtl(&rtl), unhooked)?;
                // The size of a call's arguments is rounded up, and the word that pads them is
                // stale.
                if let Some(InstructionEvent::Call(call)) = &mut line.event
                    && call.stack_words == pushes + 1
                {
                    call.stack_words = pushes;
                }
                if Rtl(&rtl).is_a_call() {
                    pushes = 0;
                } else if text.starts_with("\tpush") {
                    pushes += 1;
                }
                lines.push(line);
                rtl.clear();
            } else {
                lines.push(AssemblyLine { text, event: None });
            }
        }
        Ok(Self { lines })
    }

    /// The same code, with a label at each event. The label's number is the line's index.
    pub(super) fn with_labels(&self) -> String {
        let mut text = String::new();
        for (index, line) in self.lines.iter().enumerate() {
            if line.event.is_some() {
                text += &format!("{LABEL}{index}:\n");
            }
            text += line.text;
            text.push('\n');
        }
        text
    }
}

impl<'a> AssemblyLine<'a> {
    fn of_instruction(text: &'a str, rtl: &Rtl, unhooked: &HashSet<LineAndColumn>) -> Result<Self> {
        let (mnemonic, operands) = text.trim_start().split_once('\t').unwrap_or((text, ""));
        if !rtl.is_a_call() {
            return Ok(Self {
                text,
                event: memory_event(mnemonic, operands, rtl, unhooked),
            });
        }
        let target = match operands.strip_prefix('*') {
            Some(operand) => match operand.strip_suffix("@GOTPCREL(%rip)") {
                Some(name) => CallTarget::Named(name),
                None => CallTarget::Pointer(operand),
            },
            None => CallTarget::Named(operands.trim_end_matches("@PLT")),
        };
        let event = match target {
            CallTarget::Named(name) if name.starts_with("__tsan_") => {
                let Some(hook) = Hook::named(&name["__tsan_".len()..]) else {
                    bail!("it calls `{name}`, which Scabbard's runtime lacks");
                };
                match hook {
                    Hook::Access(access) => Some(InstructionEvent::Hook(access)),
                    Hook::Atomic(atomic) => Some(InstructionEvent::Atomic(atomic)),
                    Hook::Needless => {
                        return Ok(Self {
                            text: if mnemonic == "jmp" { "\tret" } else { "\tnop" },
                            event: None,
                        });
                    }
                }
            }
            // The linker expects a thread-local's sequence of instructions just as it is.
            _ if mnemonic != "call" || rtl.0.contains("UNSPEC_TLS") => None,
            _ => Some(InstructionEvent::Call(rtl.call_to(target))),
        };
        Ok(Self { text, event })
    }
}

fn memory_event<'a>(
    mnemonic: &str,
    operands: &'a str,
    rtl: &Rtl,
    unhooked: &HashSet<LineAndColumn>,
) -> Option<InstructionEvent<'a>> {
    let (pattern, position) = rtl.pattern_and_position()?;
    // A memory operand is written `(mem/FLAGS:MODE ...)`.
    let (_, memory) = pattern.split_once("(mem")?;
    let (flags, mode) = memory.split(' ').next()?.split_once(':')?;
    // Commas inside an operand have no space after them.
    let operand = operands
        .split(", ")
        .find(|operand| operand.ends_with(')') && !operand.contains("%st("))?;
    let is_a_store = operands.ends_with(operand) && operands != operand && mnemonic.contains("mov");
    if flags.contains("/v") {
        return (!is_a_store).then_some(InstructionEvent::VolatileLoad);
    }
    let is_constant = flags.contains("/u");
    let is_thread_local = operand.contains("%fs:");
    if !unhooked.contains(&position) || is_constant || is_thread_local || operand.contains('@') {
        return None;
    }
    // A struct is moved in pieces, some of which may be nothing but padding.
    let kind = if is_a_store || mnemonic.starts_with("fst") {
        MarkKind::Store
    } else {
        MarkKind::LoadToMove
    };
    Some(InstructionEvent::Unhooked(
        operand,
        MemoryAccess {
            kind,
            size: bytes_of(mode)?,
            is_volatile: false,
        },
    ))
}

/// A machine mode, such as `SI` or `V2DF`.
fn bytes_of(mode: &str) -> Option<u32> {
    let (lanes, element) = mode.split_at_checked(mode.len().checked_sub(2)?)?;
    let element_bytes = match element {
        "QI" => 1,
        "HI" | "HF" | "BF" => 2,
        "SI" | "SF" => 4,
        "DI" | "DF" => 8,
        "XF" => 10,
        "TI" | "TF" => 16,
        "OI" => 32,
        "XI" => 64,
        _ => return None,
    };
    let lane_count: u32 = match lanes.strip_prefix('V') {
        Some(count) => count.parse().ok()?,
        None => 1,
    };
    Some(element_bytes * lane_count)
}

/// One instruction's comment, on one line.
struct Rtl<'a>(&'a str);

impl Rtl<'_> {
    fn is_a_call(&self) -> bool {
        self.0.starts_with("(call_insn")
    }

    /// What the instruction does, and its source position. Only notes come after those.
    fn pattern_and_position(&self) -> Option<(&str, LineAndColumn)> {
        let (pattern, rest) = self.0.split_once("\":")?;
        Some((pattern, LineAndColumn::ending(rest.split(' ').next()?)?))
    }

    fn call_to<'a>(&self, target: CallTarget<'a>) -> CallInstruction<'a> {
        let mut call = CallInstruction {
            target,
            registers: 0,
            narrow_registers: 0,
            real_arguments: 0,
            stack_words: 0,
            is_variadic: false,
            result_is_narrow: false,
        };
        // Each is written `(use (reg:MODE NUMBER NAME))`.
        for usage in self.0.split("(use (reg").skip(1) {
            let fields: Vec<_> = usage.split([':', ' ', ')']).take(4).collect();
            let [_, mode, _, name] = fields[..] else {
                continue;
            };
            if name.starts_with("xmm") {
                let earlier_arguments =
                    u32::from(call.registers) + call.real_arguments.count_ones();
                call.real_arguments |= 1 << earlier_arguments.min(15);
            }
            // It holds the number of vector registers.
            call.is_variadic |= name == "ax";
            let Some(index) = ARGUMENT_REGISTERS
                .iter()
                .position(|register| *register == name)
            else {
                continue;
            };
            let bytes = bytes_of(mode).unwrap_or(8);
            let registers_so_far = index as u8 + bytes.div_ceil(8) as u8;
            call.registers = call.registers.max(registers_so_far).min(6);
            if bytes < 8 {
                call.narrow_registers |= 1 << index;
            }
        }

        // The pattern is `(set RESULT (call FUNCTION (const_int STACK_BYTES)))`, or just the call.
        let (result, rest) = self.0.split_once("(call (").unwrap_or_default();
        call.result_is_narrow = result.contains("(set (reg:SI ");
        let pattern = rest.split(" {*").next().unwrap_or(rest);
        let stack_bytes = pattern
            .rsplit_once("(const_int ")
            .and_then(|(_, constant)| constant.split(' ').next()?.parse().ok());
        call.stack_words = stack_bytes.unwrap_or(0u32) / 8;
        call
    }
}
