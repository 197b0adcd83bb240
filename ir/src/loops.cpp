// Loop analysis, which LLVM's C API lacks. `loops.rs` declares it.
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

using namespace llvm;

namespace {

struct CountedLoop {
  Loop& loop;
  DominatorTree& dominators;
  ScalarEvolution& evolution;
  SCEVExpander& expander;

  Instruction* entry() const { return loop.getLoopPreheader()->getTerminator(); }

  LLVMValueRef expand(const SCEV* value) const {
    return expander.isSafeToExpandAt(value, entry()) ? wrap(expander.expandCodeFor(value, nullptr, entry())) : nullptr;
  }
};

}  // namespace

extern "C" {

// Visits the innermost loops that leave only from their last block, after a number of rounds that is known on entry.
void scabbard_visit_counted_loops(LLVMValueRef value, void* context,
                                  void (*visit)(void*, CountedLoop*, LLVMBasicBlockRef*, size_t, LLVMValueRef)) {
  auto& function = *unwrap<Function>(value);
  TargetLibraryInfoImpl library(function.getParent()->getTargetTriple());
  TargetLibraryInfo functions(library);
  AssumptionCache assumptions(function);
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  ScalarEvolution evolution(function, functions, assumptions, dominators, loops);
  for (Loop* loop : loops.getLoopsInPreorder()) {
    if (!loop->isInnermost() || !loop->isLoopSimplifyForm() || loop->getExitingBlock() != loop->getLoopLatch()) continue;
    if (isa<SCEVCouldNotCompute>(evolution.getBackedgeTakenCount(loop))) continue;
    SCEVExpander expander(evolution, "scabbard", /*PreserveLCSSA=*/false);
    CountedLoop counted{*loop, dominators, evolution, expander};
    SmallVector<LLVMBasicBlockRef> blocks(map_range(loop->blocks(), [](BasicBlock* block) { return wrap(block); }));
    visit(context, &counted, blocks.data(), blocks.size(), wrap(counted.entry()));
  }
}

LLVMValueRef scabbard_loop_rounds(CountedLoop* it) {
  const SCEV* repeats = it->evolution.getBackedgeTakenCount(&it->loop);
  return it->expand(it->evolution.getTripCountFromExitCount(repeats, Type::getInt64Ty(it->entry()->getContext()), &it->loop));
}

// Gives the first value and the step of a pointer that `user` uses in every round.
bool scabbard_loop_progression(CountedLoop* it, LLVMValueRef user, LLVMValueRef pointer, LLVMValueRef* start,
                               LLVMValueRef* step) {
  if (!it->dominators.dominates(unwrap<Instruction>(user)->getParent(), it->loop.getLoopLatch())) return false;
  const SCEV* first = it->evolution.getSCEV(unwrap(pointer));
  const SCEV* stride = it->evolution.getZero(Type::getInt64Ty(it->entry()->getContext()));
  if (const auto* series = dyn_cast<SCEVAddRecExpr>(first); series && series->getLoop() == &it->loop && series->isAffine()) {
    first = series->getStart();
    stride = series->getStepRecurrence(it->evolution);
  }
  return it->evolution.isLoopInvariant(first, &it->loop) && (*start = it->expand(first)) && (*step = it->expand(stride));
}
}
