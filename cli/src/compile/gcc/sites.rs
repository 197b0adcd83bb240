//! Writes the instrumented assembly: each event's call to the runtime, and the constant that
//! describes it. The constants' layouts come from `scabbard_abi::gcc`.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use scabbard_abi::CallNotice;
use scabbard_abi::gcc::{AccessRole, AtomicOperation, CallRole, CallSite};
use scabbard_abi::gpu::FrameText;
use scabbard_abi::{Atomicity, MAX_WRAPPED_ARGUMENTS, Mark, MarkKind, REGISTER_MODULE};
use scabbard_api::{Effect, RUNTIME_IMPORTS, Vendor};
use scabbard_trace::ModuleIdentity;

use super::assembly::{CallInstruction, CallTarget, GccAssembly, InstructionEvent};
use super::constants::Constants;
use super::hooks::{Atomic, MemoryAccess};
use super::layout::constant_of;
use super::positions::Positions;
use super::stubs::{self, Vectors, call_with_site};
use crate::compile::objects::{MARKER, is_of_a_parallel_api};

/// These runtimes touch only objects of their own, and pass other pointers on to the program's
/// code.
const HARMLESS: [&str; 6] = ["GOMP_", "omp_", "pthread_", "sem_", "__cxa_", "_Unwind_"];
/// The bytes below the stack pointer that a function may be using, and then the flags and `%rdi`.
const RED_ZONE: u32 = 128;
const SKIPPED_BYTES: u32 = RED_ZONE + 16;

struct AssemblyWriter<'a> {
    positions: &'a Positions,
    /// A write in a file with a fence may be setting a flag that another thread polls.
    has_fences: bool,
    code: String,
    constants: Constants,
    vendors: BTreeSet<u32>,
}

pub(super) fn instrument(assembly: &GccAssembly, positions: &Positions, source: &Path) -> String {
    let has_fences = assembly.lines.iter().any(|line| match &line.event {
        Some(InstructionEvent::Atomic(atomic)) => atomic.operation == AtomicOperation::Fence,
        _ => false,
    });
    let mut writer = AssemblyWriter {
        positions,
        has_fences,
        code: String::new(),
        constants: Constants::default(),
        vendors: BTreeSet::new(),
    };
    let mut vectors = Vectors::Sse;
    for (index, line) in assembly.lines.iter().enumerate() {
        if line.text.starts_with("\tv") || line.text.starts_with("\tk") {
            vectors = vectors.max(Vectors::of_instruction(line.text));
        }
        let code = match &line.event {
            Some(event) => &writer.event(event, line.text, positions.chain(index)),
            None => line.text,
        };
        writer.code += code;
        writer.code.push('\n');
    }

    let registration = writer.registration(source);
    let mut markers = String::new();
    for function in &positions.global_functions {
        markers += &format!(".weak {MARKER}{function}\n{MARKER}{function}: .byte 0\n");
    }
    let stubs = stubs::definitions(vectors);
    format!(
        "{}{stubs}\n{registration}\n.section .rodata\n{markers}\n.data\n{}",
        writer.code,
        writer.constants.definitions()
    )
}

impl AssemblyWriter<'_> {
    /// The code that takes the place of `instruction`.
    fn event(
        &mut self,
        event: &InstructionEvent,
        instruction: &str,
        chain: &[FrameText],
    ) -> String {
        match event {
            InstructionEvent::Hook(access) => {
                let (atomicity, role) = match (access.is_volatile, access.kind) {
                    (true, MarkKind::Store) if self.has_fences => {
                        (Atomicity::VolatileOrFlag, AccessRole::FlagStore)
                    }
                    (true, MarkKind::LoadValue) => (Atomicity::Volatile, AccessRole::VolatileLoad),
                    _ => (Atomicity::None, AccessRole::Plain),
                };
                let mark = Mark {
                    kind: access.kind,
                    atomicity,
                };
                let site = self.constants.access_site(chain, mark, access.size, role);
                format!("leaq {site}(%rip), %rdx; call {}", stubs::ACCESS)
            }
            InstructionEvent::Unhooked(operand, MemoryAccess { kind, size, .. }) => {
                let site =
                    self.constants
                        .access_site(chain, Mark::plain(*kind), *size, AccessRole::Plain);
                format!("{}\n{instruction}", access_anywhere(&site, operand))
            }
            InstructionEvent::VolatileLoad => {
                let site = self.constants.access_site(
                    &[],
                    Mark::plain(MarkKind::Load),
                    0,
                    AccessRole::AfterVolatileLoad,
                );
                format!("{instruction}\n{}", access_anywhere(&site, "0"))
            }
            InstructionEvent::Atomic(atomic) => self.atomic(atomic, chain),
            InstructionEvent::Call(call) => self.call(call, instruction, chain),
        }
    }

    fn atomic(&mut self, atomic: &Atomic, chain: &[FrameText]) -> String {
        let writing = if self.has_fences {
            Atomicity::SystemOrFlag
        } else {
            Atomicity::System
        };
        let mark = match atomic.operation {
            AtomicOperation::Load => Some((MarkKind::Load, Atomicity::System)),
            AtomicOperation::Store => Some((MarkKind::Store, writing)),
            AtomicOperation::Update => Some((MarkKind::Update, writing)),
            AtomicOperation::Fence => None,
        };
        let access = match mark {
            Some((kind, atomicity)) => {
                let mark = Mark { kind, atomicity };
                self.constants
                    .access_site(chain, mark, atomic.size, AccessRole::Plain)
            }
            None => "0".to_owned(),
        };
        let site = self.constants.add(&constant_of!(CallSite {
            access: access,
            role: CallRole::Atomic as u8,
            operation: atomic.operation as u8,
            order_argument: atomic.order_argument,
        }));
        surrounded(&site, &atomic.instruction)
    }

    fn call(&mut self, call: &CallInstruction, instruction: &str, chain: &[FrameText]) -> String {
        let (role, name) = match call.target {
            CallTarget::Named(name) => (self.role_of(name, call), name),
            CallTarget::Pointer(_) => (
                CallRole::ThroughAPointer,
                "a function called through a pointer",
            ),
        };
        let library_frames = chain.iter().take_while(|frame| frame.library).count();
        let line = self.constants.frames(&chain[library_frames..]);
        let mut notice = scabbard_api::notice_of(name);
        if library_frames > 0 && scabbard_api::may_get_advice(name) {
            notice = CallNotice::MadeByALibrary;
        }
        if role == CallRole::Harmless && line == "0" && notice == CallNotice::None {
            return instruction.to_owned();
        }
        // A C program may have its own `index` or `link`, to which the library's description does
        // not apply.
        let may_be_a_namesake =
            role == CallRole::Described && !name.starts_with("_Z") && !is_of_a_parallel_api(name);
        let marker =
            if may_be_a_namesake || matches!(role, CallRole::MaybeForeign | CallRole::Unmodelled) {
                let marker = format!("{MARKER}{name}");
                self.constants.declare_weak(&marker);
                marker
            } else {
                "0".into()
            };
        // While a register is free, what is on the stack is a struct, whose padding holds stale
        // words.
        let stack_words = if call.registers == 6 {
            call.stack_words as usize
        } else {
            0
        };
        let words = MAX_WRAPPED_ARGUMENTS.min(usize::from(call.registers) + stack_words);
        let name_label = self.constants.text(name);
        let site = self.constants.add(&constant_of!(CallSite {
            line: line,
            callee.name: name_label,
            marker: marker,
            role: role as u8,
            words: words,
            registers: call.registers,
            narrow_registers: call.narrow_registers,
            result_is_narrow: u8::from(call.result_is_narrow),
            notice: notice as u8,
            real_arguments: call.real_arguments,
        }));
        let target = match call.target {
            CallTarget::Pointer(operand) => operand.to_owned(),
            CallTarget::Named(name) if role == CallRole::Described => {
                format!("{name}@GOTPCREL(%rip)")
            }
            CallTarget::Named(_) => return surrounded(&site, instruction),
        };
        format!("movq {target}, %r11\n{}", surrounded(&site, "call *%r11"))
    }

    fn role_of(&mut self, name: &str, call: &CallInstruction) -> CallRole {
        let is_defined_here = self.positions.local_functions.contains(name)
            || self.positions.global_functions.contains(name)
            || name.starts_with(".L");
        match scabbard_api::describe(name) {
            _ if is_defined_here => CallRole::Harmless,
            Some(Effect::Inert) => CallRole::Harmless,
            // The descriptions number the arguments, so their order must be known.
            Some(Effect::Gpu(_) | Effect::Spmd(_)) if !call.has_plain_arguments() => {
                CallRole::Unmodelled
            }
            Some(_) if !call.has_plain_arguments() => CallRole::MaybeForeign,
            Some(Effect::Gpu(described)) => {
                self.vendors.insert(described.vendor as u32);
                CallRole::Described
            }
            Some(_) => CallRole::Described,
            None if scabbard_api::is_unmodelled(name) => CallRole::Unmodelled,
            None if call.registers == 0 => CallRole::Harmless,
            None if HARMLESS.iter().any(|prefix| name.starts_with(prefix)) => CallRole::Harmless,
            None if only_asks_about_memory(name) => CallRole::Harmless,
            None => CallRole::MaybeForeign,
        }
    }

    /// The constructor by which the file tells the runtime that it is instrumented. It runs before
    /// the program's own.
    fn registration(&mut self, source: &Path) -> String {
        let mut hasher = DefaultHasher::new();
        self.code.hash(&mut hasher);
        let identity = ModuleIdentity {
            hash: hasher.finish(),
            source: source.to_string_lossy().into_owned(),
        };
        let tagged = self.constants.text(&identity.tagged());
        let mut calls =
            format!("leaq {tagged}(%rip), %rdi; xorl %esi, %esi; call {REGISTER_MODULE}@PLT\n");
        for vendor in [Vendor::Cuda, Vendor::Hip] {
            if self.vendors.contains(&(vendor as u32)) {
                let names = RUNTIME_IMPORTS.map(|name| format!("{}{name}", vendor.prefix()));
                let imports = self.constants.add(&format!(".quad {}", names.join(", ")));
                let number = vendor as u32;
                calls += &format!(
                    "movl ${number}, %edi; leaq {imports}(%rip), %rsi; call \
                     __scabbard_register_vendor@PLT\n"
                );
            }
        }
        format!(
            ".text\n.Lscabbard_register: endbr64; pushq %rax\n{calls}popq %rax; ret
            .section .init_array.00001, \"aw\"\n.balign 8\n.quad .Lscabbard_register"
        )
    }
}

/// A GPU runtime's calls that touch the program's buffers are described, or else refused.
fn only_asks_about_memory(name: &str) -> bool {
    const FAMILIES: [&str; 7] = ["cuda", "cu", "hip", "cl", "nvml", "nvtx", "roctx"];
    FAMILIES.iter().any(|family| {
        name.strip_prefix(family)
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    })
}

fn surrounded(site: &str, instruction: &str) -> String {
    format!(
        "{}\n{instruction}\n{}",
        call_with_site(stubs::BEFORE_CALL, site),
        call_with_site(stubs::AFTER_CALL, site)
    )
}

/// Changes no register and no flag.
fn access_anywhere(site: &str, operand: &str) -> String {
    let correction = if operand.contains("%rsp") {
        SKIPPED_BYTES
    } else {
        0
    };
    format!(
        "leaq -{RED_ZONE}(%rsp), %rsp; pushfq; pushq %rdi; leaq {operand}, %rdi; leaq \
         {correction}(%rdi), %rdi
        {}
        popq %rdi; popfq; leaq {RED_ZONE}(%rsp), %rsp",
        call_with_site(stubs::ACCESS_ANYWHERE, site)
    )
}
