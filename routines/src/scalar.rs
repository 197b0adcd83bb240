//! The factors of a routine, such as BLAS's alpha and beta.

use scabbard_api::Memory;
use scabbard_api::gpu::libraries::Element;

use crate::call::{ProgramMemory, Result, require};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    pub source: ScalarSource,
    pub element: Element,
    pub is_conjugated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarSource {
    One,
    /// The call has read these bytes from this address.
    Given {
        address: u64,
        bytes: [u8; 16],
    },
    /// The work reads it when it runs. If it `is_misplaced`, the handle said that the host could.
    OnTheStream {
        address: u64,
        is_misplaced: bool,
    },
}

impl Scalar {
    pub(crate) const ONE: Self = Self {
        source: ScalarSource::One,
        element: Element::F32,
        is_conjugated: false,
    };

    pub(crate) fn at(
        address: u64,
        element: Element,
        is_on_the_stream: bool,
        memory: &dyn ProgramMemory,
    ) -> Result<Self> {
        require(address != 0)?;
        // The memory tells what a handle is like if prebuilt code has set it up.
        let source = if is_on_the_stream || memory.kind_at(address) == Memory::Device {
            ScalarSource::OnTheStream {
                address,
                is_misplaced: !is_on_the_stream,
            }
        } else {
            let bytes = bytes_at(address, element, memory);
            ScalarSource::Given { address, bytes }
        };
        Ok(Self {
            source,
            element,
            is_conjugated: false,
        })
    }

    pub(crate) fn conjugated(self) -> Self {
        Self {
            is_conjugated: !self.is_conjugated,
            ..self
        }
    }

    /// What it multiplies need not be valid if it is zero. `None` if that depends on device
    /// memory, and there is none to look at.
    pub fn is_zero(&self, device: Option<&dyn ProgramMemory>) -> Option<bool> {
        let bytes = match self.source {
            ScalarSource::One => return Some(false),
            ScalarSource::Given { bytes, .. } => bytes,
            ScalarSource::OnTheStream { address, .. } => bytes_at(address, self.element, device?),
        };
        let part_bytes = self.element.real().bytes() as usize;
        let sign = if self.element == Element::I32 {
            0
        } else {
            0x80
        };
        let is_zero = |part: &[u8]| {
            let (lower, highest) = part.split_at(part_bytes - 1);
            lower.iter().all(|byte| *byte == 0) && highest[0] & !sign == 0
        };
        Some(bytes.chunks(part_bytes).all(is_zero))
    }
}

fn bytes_at(address: u64, element: Element, memory: &dyn ProgramMemory) -> [u8; 16] {
    let mut bytes = [0; 16];
    memory.read(address, &mut bytes[..element.bytes() as usize]);
    bytes
}
