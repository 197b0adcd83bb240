// Second versions of functions and loops, chosen at run time. `copies.rs` declares these.
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/LoopSimplify.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

using namespace llvm;

namespace {

using Visit = bool (*)(void*, LLVMBasicBlockRef*, size_t);

bool visit_blocks(ArrayRef<BasicBlock*> blocks, void* context, Visit visit) {
  SmallVector<LLVMBasicBlockRef> wrapped(map_range(blocks, [](BasicBlock* block) { return wrap(block); }));
  return visit(context, wrapped.data(), wrapped.size());
}

// Ends `block`, which only jumps on, with a choice.
void branch_if(Function* test, BasicBlock* block, BasicBlock* target) {
  IRBuilder<> builder(block->getTerminator());
  Value* holds = builder.CreateIsNotNull(builder.CreateCall(test));
  ReplaceInstWithInst(block->getTerminator(), BranchInst::Create(target, block->getSingleSuccessor(), holds));
}

SmallVector<BasicBlock*> copy_loop(Loop& loop, Function* test) {
  BasicBlock *gate = loop.getLoopPreheader(), *entry = gate->splitBasicBlock(gate->getTerminator());
  SmallVector<BasicBlock*> originals{entry}, blocks, exits;
  append_range(originals, loop.blocks());
  ValueToValueMapTy copies;
  for (BasicBlock* block : originals) {
    copies[block] = blocks.emplace_back(CloneBasicBlock(block, copies, "", gate->getParent()));
  }
  remapInstructionsInBlocks(blocks, copies);
  loop.getUniqueExitBlocks(exits);
  for (BasicBlock* exit : exits) {
    for (PHINode& result : exit->phis()) {
      for (unsigned way = 0, ways = result.getNumIncomingValues(); way < ways; way++) {
        if (!loop.contains(result.getIncomingBlock(way))) continue;
        Value *original = result.getIncomingValue(way), *copy = copies.lookup(original);
        result.addIncoming(copy ? copy : original, cast<BasicBlock>(copies[result.getIncomingBlock(way)]));
      }
    }
  }
  branch_if(test, gate, blocks[0]);
  return blocks;
}

}  // namespace

extern "C" {

LLVMValueRef scabbard_copy_function(LLVMValueRef value) {
  ValueToValueMapTy copies;
  Function* copy = CloneFunction(unwrap<Function>(value), copies);
  copy->setLinkage(GlobalValue::InternalLinkage);
  copy->setComdat(nullptr);
  return wrap(copy);
}

void scabbard_call_instead_if(LLVMValueRef value, LLVMValueRef test, LLVMValueRef other) {
  auto* function = unwrap<Function>(value);
  BasicBlock* entry = &function->getEntryBlock();
  entry->splitBasicBlock(entry->getFirstNonPHIOrDbgOrAlloca());
  IRBuilder<> builder(BasicBlock::Create(function->getContext(), "", function));
  if (DISubprogram* scope = function->getSubprogram()) builder.SetCurrentDebugLocation(DILocation::get(scope->getContext(), 0, 0, scope));
  CallInst* call = builder.CreateCall(unwrap<Function>(other), SmallVector<Value*>(make_pointer_range(function->args())));
  call->setCallingConv(function->getCallingConv());
  call->setAttributes(function->getAttributes().removeFnAttributes(function->getContext()));
  call->getType()->isVoidTy() ? builder.CreateRetVoid() : builder.CreateRet(call);
  branch_if(unwrap<Function>(test), entry, builder.GetInsertBlock());
}

LLVMValueRef scabbard_detour_unless(LLVMValueRef before, LLVMValueRef condition) {
  auto* next = unwrap<Instruction>(before);
  MDNode* weights = MDBuilder(next->getContext()).createBranchWeights((1U << 20) - 1, 1);
  return wrap(SplitBlockAndInsertIfElse(unwrap(condition), next->getIterator(), /*Unreachable=*/false, weights));
}

void scabbard_move_before(LLVMValueRef instruction, LLVMValueRef before) {
  auto* next = unwrap<Instruction>(before);
  unwrap<Instruction>(instruction)->moveBefore(*next->getParent(), next->getIterator());
}

// Copies the outermost loops that `is_wanted` accepts. Each copy runs if `test` gives true.
void scabbard_copy_loops(LLVMValueRef value, LLVMValueRef test, void* context, Visit is_wanted, Visit is_copied) {
  DominatorTree dominators(*unwrap<Function>(value));
  LoopInfo loops(dominators);
  for (Loop* outermost : SmallVector<Loop*>(loops.begin(), loops.end())) {
    simplifyLoop(outermost, &dominators, &loops, nullptr, nullptr, nullptr, /*PreserveLCSSA=*/false);
  }
  SmallVector<Loop*> open(loops.begin(), loops.end()), wanted;
  while (!open.empty()) {
    Loop* loop = open.pop_back_val();
    if (loop->getLoopPreheader() && loop->isSafeToClone() && visit_blocks(loop->getBlocks(), context, is_wanted)) {
      wanted.push_back(loop);
    } else {
      append_range(open, loop->getSubLoops());
    }
  }
  // Copying leaves the analyses behind, so all that needs them comes first.
  for (Loop* outermost : loops) formLCSSARecursively(*outermost, dominators, &loops, nullptr);
  for (Loop* loop : wanted) visit_blocks(copy_loop(*loop, unwrap<Function>(test)), context, is_copied);
}
}
