// Whether an integer was declared with a sign, which only debug information says. `signs.rs`
// declares this.
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

using namespace llvm;

namespace {

const DIType* declared_type(const Value* variable) {
  if (const auto* global = dyn_cast<GlobalVariable>(variable)) {
    SmallVector<DIGlobalVariableExpression*> all;
    global->getDebugInfo(all);
    return all.size() == 1 ? all[0]->getVariable()->getType() : nullptr;
  }
#if LLVM_VERSION_MAJOR >= 19
  for (const Instruction& instruction : instructions(cast<AllocaInst>(variable)->getFunction())) {
    for (DbgVariableRecord& record : filterDbgVars(instruction.getDbgRecordRange())) {
      if (!record.isDbgValue() && record.getAddress() == variable && record.getExpression()->getNumElements() == 0) {
        return record.getVariable()->getType();
      }
    }
  }
#endif
  return nullptr;
}

const DIType* without_aliases(const DIType* type) {
  while (const auto* derived = dyn_cast_or_null<DIDerivedType>(type)) {
    switch (derived->getTag()) {
      case dwarf::DW_TAG_typedef:
      case dwarf::DW_TAG_const_type:
      case dwarf::DW_TAG_volatile_type:
      case dwarf::DW_TAG_restrict_type:
        type = derived->getBaseType();
        break;
      default:
        return type;
    }
  }
  return type;
}

// The type of the scalar at `bit` in an array of `type`. Null for a union, and for what is not known.
const DIBasicType* scalar_at(const DIType* type, uint64_t bit) {
  type = without_aliases(type);
  const auto* composite = dyn_cast_or_null<DICompositeType>(type);
  if (composite == nullptr) return dyn_cast_or_null<DIBasicType>(type);
  auto tag = composite->getTag();
  if (tag == dwarf::DW_TAG_array_type) return scalar_at(composite->getBaseType(), bit);
  bool is_a_record = tag == dwarf::DW_TAG_structure_type || tag == dwarf::DW_TAG_class_type;
  if (!is_a_record || composite->getSizeInBits() == 0) return nullptr;
  bit %= composite->getSizeInBits();
  for (const DINode* element : composite->getElements()) {
    const auto* member = dyn_cast<DIDerivedType>(element);
    if (member == nullptr || member->getTag() != dwarf::DW_TAG_member || member->isBitField()) continue;
    uint64_t start = member->getOffsetInBits();
    if (start <= bit && bit < start + member->getSizeInBits()) return scalar_at(member->getBaseType(), bit - start);
  }
  return nullptr;
}

}  // namespace

// Positive if it is signed, negative if it is unsigned, and zero if that is not known.
extern "C" int scabbard_declared_sign(LLVMValueRef variable, bool is_of_its_target, uint64_t offset, uint64_t bytes) {
  const DIType* type = without_aliases(declared_type(unwrap(variable)));
  if (is_of_its_target) {
    const auto* pointer = dyn_cast_or_null<DIDerivedType>(type);
    type = pointer != nullptr ? pointer->getBaseType() : nullptr;
  }
  const DIBasicType* scalar = scalar_at(type, offset * 8);
  if (scalar == nullptr || scalar->getSizeInBits() != bytes * 8) return 0;
  if (scalar->getEncoding() == dwarf::DW_ATE_signed) return 1;
  return scalar->getEncoding() == dwarf::DW_ATE_unsigned ? -1 : 0;
}
