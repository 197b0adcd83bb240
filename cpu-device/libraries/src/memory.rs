//! The program's memory, at addresses that come from the arguments of its calls.
//!
//! These functions are as safe as a vendor's library is: they trust the program's pointers. The
//! tracer has reported those that stray from an allocation, and put memory where they lead.

use std::ffi::c_int;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use scabbard_abi::cpu::MemoryType;
use scabbard_api::Memory;
use scabbard_api::gpu::libraries::Element;
use scabbard_routines::ProgramMemory;

unsafe extern "C" {
    safe fn scabbard_cpu_memory_at(address: u64, device: &mut c_int) -> MemoryType;
}

pub(crate) struct Program;

impl ProgramMemory for Program {
    fn read(&self, address: u64, bytes: &mut [u8]) {
        // SAFETY: as above.
        unsafe { (bytes.as_mut_ptr()).copy_from(address as *const u8, bytes.len()) };
    }

    fn kind_at(&self, address: u64) -> Memory {
        match scabbard_cpu_memory_at(address, &mut 0) {
            MemoryType::Pageable => Memory::Pageable,
            MemoryType::Pinned => Memory::Pinned,
            MemoryType::Device => Memory::Device,
            MemoryType::Managed => Memory::Managed,
        }
    }
}

/// `Value` must be valid whatever its bytes are.
pub(crate) fn read<Value: Copy>(address: u64) -> Value {
    // SAFETY: as above.
    unsafe { (address as *const Value).read_unaligned() }
}

pub(crate) fn write<Value>(address: u64, value: Value) {
    // SAFETY: as above.
    unsafe { (address as *mut Value).write_unaligned(value) };
}

pub(crate) fn read_bytes(address: u64, count: u64) -> Vec<u8> {
    let mut bytes = vec![0; count as usize];
    Program.read(address, &mut bytes);
    bytes
}

pub(crate) fn write_bytes(address: u64, bytes: &[u8]) {
    // SAFETY: as above.
    unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
}

/// The low `bytes` of it, of which there are at most 8.
pub(crate) fn write_number(address: u64, bytes: u64, number: u64) {
    write_bytes(address, &number.to_le_bytes()[..bytes as usize]);
}

/// Every type that the arithmetic uses fits in this one.
#[inline(always)]
pub(crate) fn load(address: u64, element: Element) -> Complex64 {
    let real = match element {
        Element::I8 => read::<i8>(address).into(),
        Element::U8 => read::<u8>(address).into(),
        Element::I32 => read::<i32>(address).into(),
        Element::U32 => read::<u32>(address).into(),
        Element::I64 => read::<i64>(address) as f64,
        Element::U64 => read::<u64>(address) as f64,
        Element::F16 => read::<f16>(address).to_f64(),
        Element::Bf16 => read::<bf16>(address).to_f64(),
        Element::F32 => read::<f32>(address).into(),
        Element::F64 => read(address),
        Element::C32 => {
            let narrow: Complex32 = read(address);
            return Complex64::new(narrow.re.into(), narrow.im.into());
        }
        Element::C64 => return read(address),
    };
    Complex64::new(real, 0.0)
}

/// A byte saturates, and a wider integer wraps, as in a GPU's integer products.
#[inline(always)]
pub(crate) fn store(address: u64, element: Element, value: Complex64) {
    let whole = || value.re.round_ties_even();
    match element {
        Element::I8 => write(address, whole() as i8),
        Element::U8 => write(address, whole() as u8),
        Element::I32 | Element::U32 => write(address, whole() as i64 as i32),
        Element::I64 | Element::U64 => write(address, whole() as i64),
        Element::F16 => write(address, f16::from_f64(value.re)),
        Element::Bf16 => write(address, bf16::from_f64(value.re)),
        Element::F32 => write(address, value.re as f32),
        Element::F64 => write(address, value.re),
        Element::C32 => write(address, [value.re as f32, value.im as f32]),
        Element::C64 => write(address, value),
    }
}
