// Instructions on vectors that LLVM's C API cannot build. `vectors.rs` declares these.
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "versions.h"

using namespace llvm;

extern "C" {

LLVMValueRef scabbard_insert_copy(LLVMBuilderRef builder, LLVMValueRef value, LLVMValueRef* operands, LLVMTypeRef type) {
  Instruction* copy = unwrap<Instruction>(value)->clone();
  for (unsigned i = 0; i < copy->getNumOperands(); i++) copy->setOperand(i, unwrap(operands[i]));
  copy->mutateType(unwrap(type));
  drop_promises(*copy);
  copy->setMetadata(LLVMContext::MD_noundef, nullptr);
  unwrap(builder)->Insert(copy);
  Constant* result = copy->mayReadOrWriteMemory() ? nullptr : ConstantFoldInstruction(copy, copy->getModule()->getDataLayout());
  if (!result) return wrap(copy);
  copy->eraseFromParent();
  return wrap(result);
}

LLVMValueRef scabbard_load_lanes(LLVMBuilderRef raw, LLVMTypeRef type, LLVMValueRef from, LLVMValueRef mask) {
  IRBuilder<>* builder = unwrap(raw);
  Value* zeros = Constant::getNullValue(unwrap(type));
  if (unwrap(from)->getType()->isVectorTy()) return wrap(builder->CreateMaskedGather(unwrap(type), unwrap(from), Align(1), unwrap(mask), zeros));
  return wrap(builder->CreateMaskedLoad(unwrap(type), unwrap(from), Align(1), unwrap(mask), zeros));
}

void scabbard_store_lanes(LLVMBuilderRef builder, LLVMValueRef vector, LLVMValueRef to, LLVMValueRef mask) {
  unwrap(builder)->CreateMaskedStore(unwrap(vector), unwrap(to), Align(1), unwrap(mask));
}
}
