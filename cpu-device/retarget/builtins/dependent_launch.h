// Programmatic dependent launch. The kernel before has always ended here, so these only tell the
// tracing layer.
#pragma once
#include "scheduler.h"

void __scabbard_grid_wait(const void* slot);
void __scabbard_grid_trigger(const void* slot);

// Accesses are told apart by block. The pause lets each thread make those that come before its own
// wait, while the block still counts as early.
BUILTIN(void, llvm_nvvm_griddepcontrol_wait)(void) {
  give_way(CONVERGE, 0, 0);
  __scabbard_grid_wait(nullptr);
}
BUILTIN(void, llvm_nvvm_griddepcontrol_launch_dependents)(void) { __scabbard_grid_trigger(nullptr); }
PTX(griddepcontrol_wait) { return scabbard_llvm_nvvm_griddepcontrol_wait(), 0; }
PTX(griddepcontrol_launch_dependents) { return scabbard_llvm_nvvm_griddepcontrol_launch_dependents(), 0; }
