// The few things that LLVM's C API lacks. `shim.rs` declares them.
#include <llvm/IR/Constants.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

#include "versions.h"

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

struct Passes {
  bool (*at_compile)(LLVMModuleRef);
  bool (*at_link)(LLVMModuleRef);
  bool (*between_rounds)(LLVMValueRef);
  bool (*after_inlining)(LLVMModuleRef);
  bool (*last)(LLVMModuleRef);
};

void scabbard_add_passes(PassBuilder* builder, Passes all) {
  auto adding = [](auto pass) { return [=](auto& passes, auto...) { passes.addPass(decltype(pass)(pass)); }; };
  builder->registerPipelineStartEPCallback(adding(OnModule(all.at_compile)));
  // ThinLTO's first chance. In a plain compile it comes second, and finds nothing left to do.
  builder->registerPipelineEarlySimplificationEPCallback(adding(OnModule(all.at_link)));
  builder->registerFullLinkTimeOptimizationEarlyEPCallback(adding(OnModule(all.at_link)));
  builder->registerPeepholeEPCallback(adding(OnFunction(all.between_rounds)));
  builder->registerOptimizerEarlyEPCallback(adding(OnModule(all.after_inlining)));
  builder->registerOptimizerLastEPCallback(adding(OnModule(all.last)));
  builder->registerFullLinkTimeOptimizationLastEPCallback(adding(OnModule(all.last)));
}

LLVMValueRef scabbard_with_leading_parameters(LLVMValueRef value, LLVMTypeRef* leading, size_t count) {
  auto* old = unwrap<Function>(value);
  SmallVector<Type*> types(ArrayRef(unwrap(leading), count));
  append_range(types, old->getFunctionType()->params());
  auto* signature = FunctionType::get(old->getReturnType(), types, old->isVarArg());
  auto* function = Function::Create(signature, old->getLinkage(), old->getAddressSpace(), "", old->getParent());
  function->copyAttributesFrom(old);
  function->setComdat(old->getComdat());
  function->copyMetadata(old, 0);
  function->takeName(old);
  function->splice(function->begin(), old);

  AttributeList attributes = old->getAttributes();
  SmallVector<AttributeSet> parameters(count);
  for (Argument& argument : old->args()) {
    // AMDGPU preloads only a leading run of arguments.
    parameters.push_back(attributes.getParamAttrs(argument.getArgNo()).removeAttribute(old->getContext(), Attribute::InReg));
    argument.replaceAllUsesWith(function->getArg(count + argument.getArgNo()));
  }
  function->setAttributes(AttributeList::get(old->getContext(), attributes.getFnAttrs(), attributes.getRetAttrs(), parameters));
  old->replaceAllUsesWith(function);
  old->eraseFromParent();
  return wrap(function);
}

LLVMValueRef scabbard_return_at_once_if_set(LLVMValueRef value, LLVMValueRef pointer) {
  auto* function = unwrap<Function>(value);
  BasicBlock* body = &function->getEntryBlock();
  auto* entry = BasicBlock::Create(function->getContext(), "", function, body);
  auto* early = BasicBlock::Create(function->getContext(), "", function);
  for (Instruction& instruction : make_early_inc_range(*body)) {
    auto* slot = dyn_cast<AllocaInst>(&instruction);
    if (slot && isa<Constant>(slot->getArraySize())) slot->moveBefore(*entry, entry->end());
  }
  IRBuilder<> builder(entry);
  builder.CreateCondBr(builder.CreateIsNotNull(unwrap(pointer)), early, body);
  return wrap(IRBuilder<>(early).CreateRetVoid());
}

void scabbard_mark_kernels(LLVMModuleRef module) {
  NamedMDNode* annotations = unwrap(module)->getNamedMetadata("nvvm.annotations");
  if (!annotations) return;
  for (MDNode* node : annotations->operands()) {
    auto* function = node->getNumOperands() ? mdconst::dyn_extract_or_null<Function>(node->getOperand(0)) : nullptr;
    for (unsigned i = 1; function && i + 1 < node->getNumOperands(); i += 2) {
      auto* number = mdconst::dyn_extract_or_null<ConstantInt>(node->getOperand(i + 1));
      StringRef key = cast<MDString>(node->getOperand(i))->getString();
      if (key == "kernel") function->setCallingConv(CallingConv::PTX_Kernel);
      if (key == "maxntidx" && number) function->addFnAttr("nvvm.maxntid", std::to_string(number->getZExtValue()));
    }
  }
}

void scabbard_limit_kernel(LLVMValueRef kernel, bool is_of_threads, unsigned count) {
  auto* function = unwrap<Function>(kernel);
#if LLVM_VERSION_MAJOR >= 21
  function->addFnAttr(is_of_threads ? "nvvm.maxntid" : "nvvm.maxnreg", std::to_string(count));
#else
  LLVMContext& context = function->getContext();
  Metadata* fields[] = {ValueAsMetadata::get(function), MDString::get(context, is_of_threads ? "maxntidx" : "maxnreg"),
                        ValueAsMetadata::get(ConstantInt::get(Type::getInt32Ty(context), count))};
  function->getParent()->getOrInsertNamedMetadata("nvvm.annotations")->addOperand(MDNode::get(context, fields));
#endif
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

LLVMValueRef scabbard_remapped(LLVMValueRef constant, LLVMValueRef* pairs, size_t count) {
  ValueToValueMapTy map;
  for (size_t i = 0; i < count; i++) map[unwrap(pairs[2 * i])] = unwrap(pairs[2 * i + 1]);
  return wrap(MapValue(unwrap<Constant>(constant), map));
}

void scabbard_make_likely(LLVMValueRef value) {
  auto* branch = unwrap<Instruction>(value);
  branch->setMetadata(LLVMContext::MD_prof, MDBuilder(branch->getContext()).createBranchWeights(2000, 1));
}

bool scabbard_run_function_passes(LLVMValueRef function, Text pipeline) {
  LoopAnalysisManager of_loops;
  FunctionAnalysisManager of_functions;
  CGSCCAnalysisManager of_call_graphs;
  ModuleAnalysisManager of_modules;
  PassBuilder builder;
  builder.registerModuleAnalyses(of_modules);
  builder.registerCGSCCAnalyses(of_call_graphs);
  builder.registerFunctionAnalyses(of_functions);
  builder.registerLoopAnalyses(of_loops);
  builder.crossRegisterProxies(of_loops, of_functions, of_call_graphs, of_modules);
  FunctionPassManager passes;
  if (errorToBool(builder.parsePassPipeline(passes, StringRef(pipeline.data, pipeline.size)))) return false;
  passes.run(*unwrap<Function>(function), of_functions);
  return true;
}

void scabbard_make_plain(LLVMValueRef update) { lowerAtomicRMWInst(unwrap<AtomicRMWInst>(update)); }

bool scabbard_inline(LLVMValueRef call) {
  InlineFunctionInfo unused;
  return InlineFunction(*unwrap<CallBase>(call), unused).isSuccess();
}

void scabbard_drop_promises(LLVMValueRef value) {
  auto* instruction = unwrap<Instruction>(value);
  drop_promises(*instruction);
  instruction->setMetadata(LLVMContext::MD_noundef, nullptr);
}

bool scabbard_may_write(LLVMValueRef instruction) { return unwrap<Instruction>(instruction)->mayWriteToMemory(); }

bool scabbard_is_the_same_operation(LLVMValueRef first, LLVMValueRef second) {
  return unwrap<Instruction>(first)->isSameOperationAs(unwrap<Instruction>(second));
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
#if LLVM_VERSION_MAJOR >= 21
    argument.addAttr(Attribute::getWithCaptureInfo(function->getContext(), CaptureComponents::Address));
#endif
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
  SmallVector<StringRef> names;
  atomic->getContext().getSyncScopeNames(names);
  return text(names[scope]);
}

Text scabbard_location_file(LLVMMetadataRef location) { return text(unwrap<DILocation>(location)->getFilename()); }

Text scabbard_location_directory(LLVMMetadataRef location) {
  return text(unwrap<DILocation>(location)->getDirectory());
}

Text scabbard_location_function(LLVMMetadataRef location) {
  return text(unwrap<DILocation>(location)->getScope()->getSubprogram()->getName());
}
}
