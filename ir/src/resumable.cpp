// Cuts a function at its pauses, so that a plain call can resume it. `resumable.rs` declares it.
#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

using namespace llvm;

struct Resumption {
  LLVMValueRef from, answer, memory, thread;
  uint64_t threads, first_byte;
  unsigned constant_parameters;
};

namespace {

// Working a value out again beats keeping it, up to about this many steps.
constexpr int LONGEST_RECIPE = 6;

bool is_repeatable_call(Instruction* instruction) {
  auto* call = dyn_cast<CallInst>(instruction);
  return call && call->hasFnAttr("scabbard-repeatable");
}

// Brings values across pauses. Each that must be kept has an array, with an element for each
// thread.
class Carrier {
 public:
  explicit Carrier(const Resumption& how) : how(how), end(how.first_byte) {}

  Value* fetch(Value* value, Instruction* before) {
    auto* original = dyn_cast<Instruction>(value);
    if (!original) return value;
    int budget = LONGEST_RECIPE;
    auto* address = dyn_cast<GetElementPtrInst>(original);
    bool is_free = (address && address->hasAllConstantIndices()) || is_repeatable_call(original);
    if (!is_free && !can_repeat(original, budget)) return reload(original, before);
    Instruction* copy = original->clone();
    for (Use& operand : copy->operands()) operand = fetch(operand, before);
    copy->insertBefore(before->getIterator());
    return copy;
  }

  uint64_t bytes() const { return end; }

 private:
  bool can_repeat(Value* value, int& budget) const {
    auto* step = dyn_cast<Instruction>(value);
    if (!step || is_repeatable_call(step)) return true;
    if (auto* load = dyn_cast<LoadInst>(step)) {
      auto* base = dyn_cast<Argument>(load->getPointerOperand()->stripInBoundsConstantOffsets());
      return load->isSimple() && base && base->getArgNo() < how.constant_parameters;
    }
    bool is_pure = !isa<PHINode, FreezeInst>(step) && !step->mayReadOrWriteMemory() && isSafeToSpeculativelyExecute(step);
    return is_pure && --budget >= 0 && all_of(step->operands(), [&](Value* operand) { return can_repeat(operand, budget); });
  }

  Value* reload(Instruction* value, Instruction* before) {
    uint64_t size = value->getModule()->getDataLayout().getTypeAllocSize(value->getType());
    auto [known, is_new] = arrays.try_emplace(value, end);
    auto element = [&, start = known->second](IRBuilder<>& builder) {
      Value* array = builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), unwrap(how.memory), start);
      return builder.CreateInBoundsGEP(value->getType(), array, unwrap(how.thread));
    };
    Align alignment = commonAlignment(Align(16), size);
    if (is_new) {
      end += alignTo(size * how.threads, 64);
      IRBuilder<> builder(&**value->getInsertionPointAfterDef());
      builder.CreateAlignedStore(value, element(builder), alignment);
    }
    IRBuilder<> builder(before);
    return builder.CreateAlignedLoad(value->getType(), element(builder), alignment);
  }

  const Resumption& how;
  uint64_t end;
  DenseMap<Value*, uint64_t> arrays;
};

}  // namespace

// Returns the size of the memory. `reach` gains the instructions that each way into the function
// can get to.
extern "C" uint64_t scabbard_make_resumable(LLVMValueRef value, LLVMValueRef* pauses, size_t count, Resumption how, size_t* reach) {
  auto& function = *unwrap<Function>(value);
  BasicBlock* start = &function.getEntryBlock();
  IRBuilder<> builder(BasicBlock::Create(function.getContext(), "", &function, start));
  SwitchInst* ways = builder.CreateSwitch(unwrap(how.from), start);
  for (Instruction& instruction : make_early_inc_range(*start)) {
    if (isa<AllocaInst>(instruction)) instruction.moveBefore(*ways->getParent(), ways->getIterator());
  }
  for (size_t i = 0; i < count; i++) {
    auto* pause = unwrap<Instruction>(pauses[i]);
    BasicBlock *before = pause->getParent(), *after = before->splitBasicBlock(pause);
    ways->addCase(builder.getInt32(i + 1), after);
    before->getTerminator()->eraseFromParent();
    IRBuilder<>(before).CreateRetVoid();
    // The parameter itself has another value after the next pause.
    pause->replaceAllUsesWith(IRBuilder<>(pause).CreateFreeze(unwrap(how.answer)));
    pause->eraseFromParent();
  }
  for (BasicBlock* way : successors(ways)) {
    for (BasicBlock* block : depth_first(way)) *reach += block->size();
  }

  DominatorTree dominators(function);
  SmallVector<Use*> stranded;
  for (Instruction& user : instructions(function)) {
    for (Use& use : user.operands()) {
      if (isa<Instruction>(use) && !dominators.dominates(use.get(), use)) stranded.push_back(&use);
    }
  }
  Carrier carrier(how);
  for (Use* use : stranded) {
    if (auto* phi = dyn_cast<PHINode>(use->getUser())) {
      BasicBlock* source = phi->getIncomingBlock(*use);
      if (!dominators.dominates(use->get(), *use)) phi->setIncomingValueForBlock(source, carrier.fetch(*use, source->getTerminator()));
    } else {
      use->set(carrier.fetch(*use, cast<Instruction>(use->getUser())));
    }
  }
  return carrier.bytes();
}
