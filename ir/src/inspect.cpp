// Layouts and constants, as LLVM's C API does not give them. `inspect.rs` declares these.
#include <llvm/IR/Constants.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

using namespace llvm;

extern "C" {

// A field comes as an index of null.
void scabbard_visit_indices(LLVMValueRef value, void* context, void (*visit)(void*, LLVMValueRef, uint64_t, uint64_t)) {
  auto* address = unwrap<GetElementPtrInst>(value);
  const DataLayout& layout = address->getModule()->getDataLayout();
  Type* outer = nullptr;
  for (auto step = gep_type_begin(address); step != gep_type_end(address); outer = step.getIndexedType(), ++step) {
    if (StructType* record = step.getStructTypeOrNull()) {
      auto field = cast<Constant>(step.getOperand())->getUniqueInteger().getZExtValue();
      visit(context, nullptr, layout.getStructLayout(record)->getElementOffset(field).getKnownMinValue(), 0);
    } else {
      uint64_t length = outer && outer->isArrayTy() ? outer->getArrayNumElements() : 0;
      visit(context, wrap(step.getOperand()), step.getSequentialElementStride(layout).getKnownMinValue(), length);
    }
  }
}

uint64_t scabbard_member_offset(LLVMValueRef value) {
  auto* instruction = unwrap<Instruction>(value);
  auto* extraction = dyn_cast<ExtractValueInst>(instruction);
  Type* word = Type::getInt32Ty(instruction->getContext());
  SmallVector<Value*> indices{ConstantInt::get(word, 0)};
  for (unsigned index : extraction ? extraction->getIndices() : cast<InsertValueInst>(instruction)->getIndices()) {
    indices.push_back(ConstantInt::get(word, index));
  }
  return instruction->getModule()->getDataLayout().getIndexedOffsetInType(instruction->getOperand(0)->getType(), indices);
}

LLVMValueRef scabbard_case_value(LLVMValueRef value, unsigned index) {
  return wrap((unwrap<SwitchInst>(value)->case_begin() + index)->getCaseValue());
}

LLVMValueRef scabbard_constant_base(LLVMValueRef value, LLVMModuleRef module, int64_t* offset) {
  const DataLayout& layout = unwrap(module)->getDataLayout();
  APInt bytes(layout.getIndexTypeSizeInBits(unwrap(value)->getType()), 0);
  Value* base = unwrap(value)->stripAndAccumulateConstantOffsets(layout, bytes, /*AllowNonInbounds=*/true);
  *offset = bytes.getSExtValue();
  return wrap(base);
}
}
