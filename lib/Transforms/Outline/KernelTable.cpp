#include "KernelTable.h"

using namespace mlir;

namespace gptc {

std::vector<uintptr_t> fingerprintOf(Operation *kernel, StringRef name) {
  std::vector<uintptr_t> words;
  // GEMMs generate no code, so equal GEMMs are not merged across names, to keep the names accurate.
  if (exec::isGemm(kernel))
    words.assign(name.begin(), name.end());
  const auto add = [&](auto uniqued) {
    words.push_back(reinterpret_cast<uintptr_t>(uniqued.getAsOpaquePointer()));
  };
  DenseMap<Value, uintptr_t> numbers;
  const auto define = [&](ValueRange values) {
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      add(value.getType());
    }
  };
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    add(op->getName());
    add(op->getAttrDictionary());
    for (Value operand : op->getOperands())
      words.push_back(numbers.at(operand));
    define(op->getResults());
    for (Region &region : op->getRegions())
      define(region.getArguments());
  });
  return words;
}

StringAttr KernelTable::intern(OwningOpRef<Operation *> kernel, StringRef name, Operation *user) {
  StringAttr &symbol = byFingerprint[fingerprintOf(*kernel, name)];
  if (symbol)
    return symbol;
  std::string unique = name.str();
  for (int number = 2; symbols.lookup(unique); ++number)
    unique = (name + "_" + Twine(number)).str();
  SymbolTable::setSymbolName(*kernel, unique);
  symbol = symbols.insert(kernel.release(), user->getIterator());
  return symbol;
}

} // namespace gptc
