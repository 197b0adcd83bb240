"""A kernel that is compiled from Python, and lacks a barrier.

    pip install cuda-bindings
    scabbard check python3 examples/missing_barrier.py
"""

import ctypes
import sys

from cuda.bindings import driver, nvrtc

COUNT = 256
# The directive lets findings name this file's lines.
SOURCE = f'#line {sys._getframe().f_lineno} "{__file__}"\n' + """
extern "C" __global__ void reverse(int* values) {
  __shared__ int tile[256];
  tile[threadIdx.x] = values[threadIdx.x];
  // __syncthreads();
  values[threadIdx.x] = tile[255 - threadIdx.x];
}
"""


def checked(outcome):
    """Each call returns a status, and then its result if it has one."""
    status, *results = outcome
    if status != 0:
        raise RuntimeError(status.name)
    return results[0] if results else None


checked(driver.cuInit(0))
device = checked(driver.cuDeviceGet(0))
checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))

attribute = driver.CUdevice_attribute
major = checked(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
program = checked(nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"reverse.cu", 0, [], []))
checked(nvrtc.nvrtcCompileProgram(program, 1, [f"--gpu-architecture=compute_{major}0".encode()]))
code = b" " * checked(nvrtc.nvrtcGetPTXSize(program))
checked(nvrtc.nvrtcGetPTX(program, code))
module = checked(driver.cuModuleLoadData(code))
reverse = checked(driver.cuModuleGetFunction(module, b"reverse"))

values = (ctypes.c_int * COUNT)(*range(COUNT))
size = ctypes.sizeof(values)
on_device = checked(driver.cuMemAlloc(size))
checked(driver.cuMemcpyHtoD(on_device, values, size))
arguments = ((int(on_device),), (ctypes.c_void_p,))
checked(driver.cuLaunchKernel(reverse, 1, 1, 1, COUNT, 1, 1, 0, 0, arguments, 0))
checked(driver.cuMemcpyDtoH(values, on_device, size))
checked(driver.cuMemFree(on_device))
print("the first value is", values[0])
