//! Questions about memory.

use scabbard_api::Memory;

use super::Out;
use crate::error::{Error, Result, give};
use crate::{memory, registry};

calls! {
    both HostGetDevicePointer(out: Out<u64>, address: u64) |_| give(out, || mapped(address));
    driver MemHostGetDevicePointer(out: Out<u64>, address: u64) |_| give(out, || mapped(address));
    both MemGetInfo(available: Out<u64>, total: Out<u64>) |_| give_sizes(available, total);
    driver MemGetInfo(available: Out<u64>, total: Out<u64>) |_| give_sizes(available, total);
    both GetSymbolAddress(out: Out<u64>, symbol: u64) |_|
        give(out, || Ok(registry::variable(symbol)?.0));
    both GetSymbolSize(out: Out<u64>, symbol: u64) |_|
        give(out, || Ok(registry::variable(symbol)?.1));
}

/// Pinned memory has the same address on both sides.
fn mapped(address: u64) -> Result<u64> {
    match memory::classify(address, 1)? {
        (Memory::Pinned, _) => Ok(address),
        _ => Err(Error::InvalidValue),
    }
}

fn give_sizes(available: Out<u64>, total: Out<u64>) -> Result {
    give(available, || Ok(memory::available()))?;
    give(total, || Ok(memory::total()))
}
