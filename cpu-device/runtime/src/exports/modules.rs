//! Modules and libraries of kernels. The options of a load only tune the vendors' own compilers.

use std::ffi::{CStr, c_char};

use super::texts::Text;
use super::{CalledName, Out};
use crate::error::{Error, Result, give};
use crate::rtc::modules;
use crate::{limits, registry};

/// CUDA's driver and HIP have the calls for modules, and CUDA's two APIs those for libraries.
macro_rules! in_both {
    ($first:ident $second:ident: $($name:ident $parameters:tt |$caller:pat_param| $body:expr;)*) => {
        calls! { $($first $name $parameters |$caller| $body; $second $name $parameters |$caller| $body;)* }
    };
}

in_both! { driver hip:
    ModuleLoadData(out: Out<u64>, code: Text) |call| load(out, &code, call);
    ModuleLoadDataEx(out: Out<u64>, code: Text) |call| load(out, &code, call);
    ModuleLoadFatBinary(out: Out<u64>, code: Text) |call| load(out, &code, call);
    ModuleLoad(out: Out<u64>, path: Text) |call| load_file(out, &path, call);
    ModuleUnload(module: u64) |_| modules::unload(module);
    ModuleGetFunction(out: Out<u64>, module: u64, name: Text) |_| find_kernel(out, module, &name);
    ModuleGetGlobal(address: Out<u64>, size: Out<u64>, module: u64, name: Text) |_|
        find_variable(address, size, module, &name);
    ModuleGetFunctionCount(out: Out<u32>, module: u64) |_| count_kernels(out, module);
}

in_both! { driver cuda:
    LibraryLoadData(out: Out<u64>, code: Text) |call| load(out, &code, call);
    LibraryLoadFromFile(out: Out<u64>, path: Text) |call| load_file(out, &path, call);
    LibraryUnload(library: u64) |_| modules::unload(library);
    LibraryGetKernel(out: Out<u64>, library: u64, name: Text) |_| find_kernel(out, library, &name);
    LibraryGetGlobal(address: Out<u64>, size: Out<u64>, library: u64, name: Text) |_|
        find_variable(address, size, library, &name);
    LibraryGetKernelCount(out: Out<u32>, library: u64) |_| count_kernels(out, library);
    LibraryEnumerateKernels(out: KernelList, room: u32, library: u64) |_| out.fill(room, library);
}

calls! {
    driver ModuleEnumerateFunctions(out: KernelList, room: u32, module: u64) |_| out.fill(room, module);
    driver LibraryGetModule(out: Out<u64>, library: u64) |_| give(out, || modules::checked(library));
    driver KernelGetFunction(out: Out<u64>, kernel: u64) |_| give(out, || Ok(find(kernel)?.handle));
    driver FuncGetName(out: Out<*const c_char>, kernel: u64) |_| give_name(out, kernel);
    driver KernelGetName(out: Out<*const c_char>, kernel: u64) |_| give_name(out, kernel);
    driver FuncGetParamInfo(kernel: u64, index: usize, offset: Out<u64>, size: Out<u64>) |_|
        describe_parameter(kernel, index, offset, size);
    driver KernelGetParamInfo(kernel: u64, index: usize, offset: Out<u64>, size: Out<u64>) |_|
        describe_parameter(kernel, index, offset, size);
    driver FuncSetAttribute(kernel: u64, attribute: u32, value: i32) |_|
        limits::set_attribute(find(kernel)?.handle, attribute, value);
    driver KernelSetAttribute(attribute: u32, value: i32, kernel: u64) |_|
        limits::set_attribute(find(kernel)?.handle, attribute, value);
    driver FuncSetCacheConfig(kernel: u64) |_| find(kernel).map(drop);
    driver KernelSetCacheConfig(kernel: u64) |_| find(kernel).map(drop);
    driver FuncLoad(kernel: u64) |_| find(kernel).map(drop);
}

fn find(kernel: u64) -> Result<registry::RegisteredKernel> {
    registry::kernel(kernel).map_err(|_| Error::InvalidHandle)
}

fn given(text: &Text) -> Result<&CStr> {
    text.read().ok_or(Error::InvalidValue)
}

/// Our code is text. Every kind of the vendors' is text too, or has a zero in its header.
fn load(out: Out<u64>, code: &Text, call: CalledName) -> Result {
    give(out, || modules::load(given(code)?.to_bytes(), call.text))
}

fn load_file(out: Out<u64>, path: &Text, call: CalledName) -> Result {
    let path = path.to_os_string().ok_or(Error::InvalidValue)?;
    give(out, || modules::load_file(path.as_ref(), call.text))
}

fn find_kernel(out: Out<u64>, module: u64, name: &Text) -> Result {
    give(out, || modules::kernel(module, given(name)?))
}

fn count_kernels(out: Out<u32>, module: u64) -> Result {
    give(out, || Ok(modules::kernels(module)?.len() as u32))
}

fn find_variable(address: Out<u64>, size: Out<u64>, module: u64, name: &Text) -> Result {
    let found = modules::variable(module, given(name)?)?;
    give_either([address, size], found.into())
}

fn give_name(out: Out<*const c_char>, kernel: u64) -> Result {
    give(out, || Ok(find(kernel)?.name.as_ptr()))
}

fn describe_parameter(kernel: u64, index: usize, offset: Out<u64>, size: Out<u64>) -> Result {
    let parameters = find(kernel)?.parameters;
    let parameter = parameters.get(index).ok_or(Error::InvalidValue)?;
    give_either(
        [offset, size],
        [parameter.offset, parameter.size].map(u64::from),
    )
}

/// The program need ask for only one of the two.
fn give_either(outs: [Out<u64>; 2], values: [u64; 2]) -> Result {
    if outs.iter().all(Option::is_none) {
        return Err(Error::InvalidValue);
    }
    for (out, value) in outs.into_iter().zip(values) {
        if let Some(out) = out {
            *out = value;
        }
    }
    Ok(())
}

/// The program's array of handles.
#[repr(transparent)]
struct KernelList(*mut u64);

impl KernelList {
    fn fill(self, room: u32, module: u64) -> Result {
        let kernels = modules::kernels(module)?;
        if self.0.is_null() {
            return Err(Error::InvalidValue);
        }
        let count = kernels.len().min(room as usize);
        // SAFETY: the program has promised room for so many.
        unsafe { self.0.copy_from(kernels.as_ptr(), count) };
        Ok(())
    }
}
