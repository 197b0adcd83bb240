// Loop analysis and surgery, which LLVM's C API lacks. `loops.rs` declares it.
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/Local.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LoopUtils.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

#include "versions.h"

using namespace llvm;

namespace {

// On the comparison that ends a strip.
constexpr const char* STRIP = "scabbard.strip";
// A strip's fallback gives up after a few rounds, unless the strip is too short to halve.
constexpr uint64_t FEW_ROUNDS = 3, SHORTEST_TO_HALVE = 24;

struct CountedLoop {
  Loop& loop;
  LoopInfo& loops;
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

// Visits the innermost loops that leave only from their last block, after a number of rounds that
// is known on entry.
void scabbard_visit_counted_loops(LLVMValueRef value, void* context,
                                  void (*visit)(void*, CountedLoop*, LLVMBasicBlockRef*, size_t, LLVMValueRef)) {
  auto& function = *unwrap<Function>(value);
  TargetLibraryInfoImpl library{Triple(function.getParent()->getTargetTriple())};
  TargetLibraryInfo functions(library);
  AssumptionCache assumptions(function);
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  ScalarEvolution evolution(function, functions, assumptions, dominators, loops);
  for (Loop* outermost : SmallVector<Loop*>(loops.begin(), loops.end())) {
    simplifyLoop(outermost, &dominators, &loops, &evolution, &assumptions, nullptr, /*PreserveLCSSA=*/false);
  }
  for (Loop* loop : loops.getLoopsInPreorder()) {
    if (!loop->isInnermost() || !loop->isLoopSimplifyForm() || loop->getExitingBlock() != loop->getLoopLatch()) continue;
    if (!loop->getExitBlock() || isa<SCEVCouldNotCompute>(evolution.getBackedgeTakenCount(loop))) continue;
#if LLVM_VERSION_MAJOR >= 22
    SCEVExpander expander(evolution, "scabbard", /*PreserveLCSSA=*/false);
#else
    SCEVExpander expander(evolution, function.getParent()->getDataLayout(), "scabbard", /*PreserveLCSSA=*/false);
#endif
    CountedLoop counted{*loop, loops, dominators, evolution, expander};
    SmallVector<LLVMBasicBlockRef> blocks(map_range(loop->blocks(), [](BasicBlock* block) { return wrap(block); }));
    visit(context, &counted, blocks.data(), blocks.size(), wrap(counted.entry()));
  }
}

LLVMValueRef scabbard_loop_rounds(CountedLoop* it) {
  const SCEV* repeats = it->evolution.getBackedgeTakenCount(&it->loop);
  if (repeats->getType()->getIntegerBitWidth() > 64) return nullptr;
  return it->expand(it->evolution.getTripCountFromExitCount(repeats, Type::getInt64Ty(it->entry()->getContext()), &it->loop));
}

// Gives the first value and the step of an integer or pointer whose step never changes.
bool scabbard_loop_progression(CountedLoop* it, LLVMValueRef value, LLVMValueRef* start, LLVMValueRef* step) {
  if (!it->evolution.isSCEVable(unwrap(value)->getType())) return false;
  const SCEV* first = it->evolution.getSCEV(unwrap(value));
  const SCEV* stride = it->evolution.getZero(it->evolution.getEffectiveSCEVType(first->getType()));
  if (const auto* series = dyn_cast<SCEVAddRecExpr>(first); series && series->getLoop() == &it->loop && series->isAffine()) {
    first = series->getStart();
    stride = series->getStepRecurrence(it->evolution);
  }
  return it->evolution.isLoopInvariant(first, &it->loop) && (*start = it->expand(first)) && (*step = it->expand(stride));
}

bool scabbard_loop_always_runs(CountedLoop* it, LLVMValueRef instruction) {
  return it->dominators.dominates(unwrap<Instruction>(instruction)->getParent(), it->loop.getLoopLatch());
}

// Makes a copy of the loop, which runs in its place as soon as one of `tests` is false. They lie
// before it, in order.
void scabbard_loop_fall_back_unless(CountedLoop* it, LLVMValueRef* tests, size_t count) {
  Loop& loop = it->loop;
  formLCSSA(loop, it->dominators, &it->loops, &it->evolution);
  SmallVector<BasicBlock*> gates;
  for (size_t i = 0; i < count; i++) {
    auto* test = unwrap<Instruction>(tests[i]);
    gates.push_back(test->getParent());
    SplitBlock(test->getParent(), test->getNextNode(), &it->dominators, &it->loops);
  }
  ValueToValueMapTy copies;
  SmallVector<BasicBlock*> blocks;
  BasicBlock* exit = loop.getExitBlock();
  Loop* copy = cloneLoopWithPreheader(exit, gates[0], &loop, copies, "", &it->loops, &it->dominators, blocks);
  remapInstructionsInBlocks(blocks, copies);
  copy->setLoopAlreadyUnrolled();
  if (ICmpInst* is_last = copy->getLatchCmpInst(); is_last && is_last->getMetadata(STRIP)) {
    IRBuilder<> builder(blocks[0]->getTerminator());
    Value* length = is_last->getOperand(1);
    is_last->setOperand(1, builder.CreateSelect(builder.CreateICmpULT(length, builder.getInt64(SHORTEST_TO_HALVE)), length, builder.getInt64(FEW_ROUNDS)));
  }
  for (size_t i = 0; i < count; i++) {
    ReplaceInstWithInst(gates[i]->getTerminator(), BranchInst::Create(gates[i]->getSingleSuccessor(), blocks[0], unwrap(tests[i])));
  }
  for (PHINode& result : exit->phis()) {
    Value* original = result.getIncomingValue(0);
    it->evolution.forgetLcssaPhiWithNewPredecessor(&loop, &result);
    result.addIncoming(copies.count(original) ? copies[original] : WeakTrackingVH(original), copy->getLoopLatch());
  }
  it->dominators.changeImmediateDominator(exit, gates[0]);
  it->evolution.forgetBlockAndLoopDispositions();
}

// Runs a counted loop in strips. The first is the whole, and one that stops early is followed by
// one half as long.
void scabbard_cut_into_strips(LLVMValueRef entry, LLVMValueRef latch_branch, LLVMValueRef rounds) {
  auto *way_in = unwrap<Instruction>(entry), *way_back = unwrap<Instruction>(latch_branch);
  BasicBlock *before = way_in->getParent(), *header = way_in->getSuccessor(0), *latch = way_back->getParent();
  BasicBlock *exit = way_back->getSuccessor(way_back->getSuccessor(0) == header ? 1 : 0), *start = before->splitBasicBlock(way_in);
  BasicBlock* end = BasicBlock::Create(header->getContext(), "", header->getParent(), exit);
  exit->replacePhiUsesWith(latch, end);
  IRBuilder<> outside(way_in), inside(way_back), after(end);
  auto carried = [&](Value* first) {
    PHINode* phi = outside.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, before);
    return phi;
  };
  for (PHINode& phi : header->phis()) {
    PHINode* outer = carried(phi.getIncomingValueForBlock(start));
    outer->addIncoming(phi.getIncomingValueForBlock(latch), end);
    phi.setIncomingValueForBlock(start, outer);
  }
  PHINode *left = carried(unwrap(rounds)), *limit = carried(unwrap(rounds));
  Value* length = outside.CreateFreeze(outside.CreateBinaryIntrinsic(Intrinsic::umin, left, limit));

  PHINode* round = IRBuilder<>(&header->front()).CreatePHI(length->getType(), 2);
  Value* done = inside.CreateNUWAdd(round, inside.getInt64(1));
  round->addIncoming(inside.getInt64(0), start);
  round->addIncoming(done, latch);
  auto* is_last = cast<Instruction>(inside.CreateICmpEQ(done, length));
  is_last->setMetadata(STRIP, MDNode::get(header->getContext(), {}));
  inside.CreateCondBr(is_last, end, header)->copyMetadata(*way_back, {LLVMContext::MD_loop});
  way_back->eraseFromParent();

  Value* rest = after.CreateSub(left, done);
  left->addIncoming(rest, end);
  limit->addIncoming(after.CreateSelect(after.CreateICmpEQ(done, length), after.CreateShl(length, 1), after.CreateLShr(length, 1)), end);
  after.CreateCondBr(after.CreateIsNull(rest), exit, start);
}

// Lays blocks out so that only a loop's own edges lead backwards, and each loop is in one piece.
void scabbard_order_blocks(LLVMValueRef value) {
  auto& function = *unwrap<Function>(value);
  removeUnreachableBlocks(function);
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  SmallPtrSet<BasicBlock*, 32> seen;
  SmallVector<std::pair<BasicBlock*, bool>> open{{&function.getEntryBlock(), false}};
  while (!open.empty()) {
    auto [block, is_finished] = open.pop_back_val();
    if (is_finished) {
      if (block != &function.front()) block->moveAfter(&function.front());
    } else if (seen.insert(block).second) {
      // What is pushed last is finished first, and so ends up last.
      SmallVector<BasicBlock*> later(successors(block));
      if (loops.isLoopHeader(block)) loops.getLoopFor(block)->getExitBlocks(later);
      open.emplace_back(block, true);
      for (BasicBlock* next : later) open.emplace_back(next, false);
    }
  }
}

void scabbard_visit_blocks_in_loops(LLVMValueRef value, void* context, void (*visit)(void*, LLVMBasicBlockRef)) {
  DominatorTree dominators(*unwrap<Function>(value));
  LoopInfo loops(dominators);
  for (Loop* loop : loops) {
    for (BasicBlock* block : loop->blocks()) visit(context, wrap(block));
  }
}

// The header comes first.
void scabbard_visit_innermost_loop(LLVMBasicBlockRef inside, void* context, void (*visit)(void*, LLVMBasicBlockRef)) {
  DominatorTree dominators(*unwrap(inside)->getParent());
  LoopInfo loops(dominators);
  if (Loop* loop = loops.getLoopFor(unwrap(inside))) {
    for (BasicBlock* block : loop->blocks()) visit(context, wrap(block));
  }
}

void scabbard_ask_for_full_unrolling(LLVMBasicBlockRef header) {
  DominatorTree dominators(*unwrap(header)->getParent());
  LoopInfo loops(dominators);
  LLVMContext& context = unwrap(header)->getContext();
  MDNode* wish = MDNode::get(context, MDString::get(context, "llvm.loop.unroll.full"));
  MDNode* identity = MDNode::getDistinct(context, {nullptr, wish});
  identity->replaceOperandWith(0, identity);
  loops.getLoopFor(unwrap(header))->setLoopID(identity);
}

// Null unless the copy can run there whatever its operands are, a divisor apart. It keeps none of
// its promises.
LLVMValueRef scabbard_copy_before(LLVMValueRef value, LLVMValueRef* operands, LLVMValueRef before) {
  auto* original = unwrap<Instruction>(value);
  if (isa<PHINode>(original) || original->mayReadOrWriteMemory() || !isSafeToSpeculativelyExecute(original)) {
    if (!original->isIntDivRem()) return nullptr;
  }
  Instruction* copy = original->clone();
  for (unsigned i = 0; i < copy->getNumOperands(); i++) copy->setOperand(i, unwrap(operands[i]));
  drop_promises(*copy);
  copy->dropUBImplyingAttrsAndMetadata();
  copy->insertBefore(unwrap<Instruction>(before)->getIterator());
  return wrap(copy);
}
}
