// The few things that LLVM's C API lacks. `shim.rs` declares them.
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

using namespace llvm;

namespace {

struct Text {
  const char* data;
  size_t size;
};

Text text(StringRef string) { return {string.data(), string.size()}; }

template <class Unit, class Handle>
struct RustPass : PassInfoMixin<RustPass<Unit, Handle>> {
  explicit RustPass(bool (*body)(Handle)) : body(body) {}

  PreservedAnalyses run(Unit& unit, AnalysisManager<Unit>& /*analyses*/) {
    return body(wrap(&unit)) ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }

  // Otherwise optnone, which -O0 puts everywhere, would skip the pass.
  static bool isRequired() { return true; }

  bool (*body)(Handle);
};

using OnModule = RustPass<Module, LLVMModuleRef>;
using OnFunction = RustPass<Function, LLVMValueRef>;

}  // namespace

extern "C" {

void scabbard_add_passes(PassBuilder* builder, bool (*first)(LLVMModuleRef), bool (*between)(LLVMValueRef),
                         bool (*last)(LLVMModuleRef)) {
  builder->registerPipelineStartEPCallback([=](ModulePassManager& passes, auto...) { passes.addPass(OnModule(first)); });
  builder->registerPeepholeEPCallback([=](FunctionPassManager& passes, auto...) { passes.addPass(OnFunction(between)); });
  builder->registerOptimizerLastEPCallback([=](ModulePassManager& passes, auto...) { passes.addPass(OnModule(last)); });
}

void scabbard_report_error(LLVMModuleRef module, Text message) {
  unwrap(module)->getContext().emitError(StringRef(message.data, message.size));
}

void scabbard_add_constructor(LLVMValueRef function, int priority) {
  auto* constructor = unwrap<Function>(function);
  appendToGlobalCtors(*constructor->getParent(), constructor, priority);
}

void scabbard_erase_named_metadata(LLVMModuleRef module) {
  for (NamedMDNode& node : make_early_inc_range(unwrap(module)->named_metadata())) {
    unwrap(module)->eraseNamedMetadata(&node);
  }
}

void scabbard_expand_constant_users(LLVMValueRef value) {
  convertUsersOfConstantsToInstructions({unwrap<Constant>(value)});
}

void scabbard_strip_debug_info(LLVMValueRef function) { stripDebugInfo(*unwrap<Function>(function)); }

void scabbard_make_an_observer(LLVMValueRef value) {
  auto* function = unwrap<Function>(value);
  if (function->onlyAccessesInaccessibleMemory()) return;
  function->setOnlyAccessesInaccessibleMemory();
  for (auto kind : {Attribute::NoUnwind, Attribute::WillReturn, Attribute::NoFree, Attribute::NoCallback}) {
    function->addFnAttr(kind);
  }
  for (Argument& argument : function->args()) {
    if (!argument.getType()->isPointerTy()) continue;
    argument.addAttr(Attribute::ReadNone);
    argument.addAttr(Attribute::getWithCaptureInfo(function->getContext(), CaptureComponents::Address));
  }
}

bool scabbard_call_only_reads(LLVMValueRef call, unsigned argument) {
  auto* site = unwrap<CallBase>(call);
  return site->onlyReadsMemory() || site->onlyReadsMemory(argument);
}

bool scabbard_call_touches_arguments(LLVMValueRef call) {
  return unwrap<CallBase>(call)->getMemoryEffects().doesAccessArgPointees();
}

Text scabbard_sync_scope(LLVMValueRef instruction) {
  auto* atomic = unwrap<Instruction>(instruction);
  auto scope = getAtomicSyncScopeID(atomic).value_or(SyncScope::System);
  return text(atomic->getContext().getSyncScopeName(scope).value_or(""));
}

Text scabbard_inline_assembly(LLVMValueRef value) { return text(unwrap<InlineAsm>(value)->getAsmString()); }

Text scabbard_location_file(LLVMMetadataRef location) { return text(unwrap<DILocation>(location)->getFilename()); }

Text scabbard_location_directory(LLVMMetadataRef location) {
  return text(unwrap<DILocation>(location)->getDirectory());
}

Text scabbard_location_function(LLVMMetadataRef location) {
  return text(unwrap<DILocation>(location)->getScope()->getSubprogram()->getName());
}
}
