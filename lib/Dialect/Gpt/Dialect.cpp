// Registers the gpt dialect and holds its generated definitions.
#include "gptc/Dialect/Gpt/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gptc::gpt;

// For `custom<Sharding>`, which leaves out the attribute's name.
static ParseResult parseSharding(AsmParser &parser, ShardingAttr &sharding) {
  return parser.parseCustomAttributeWithFallback(sharding);
}
static void printSharding(AsmPrinter &printer, Operation * /*op*/, ShardingAttr sharding) {
  printer.printStrippedAttrOrType(sharding);
}

#include "gptc/Dialect/Gpt/Dialect.cpp.inc"
#include "gptc/Dialect/Gpt/Enums.cpp.inc"
#include "gptc/Dialect/Gpt/Interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "gptc/Dialect/Gpt/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "gptc/Dialect/Gpt/Ops.cpp.inc"

void GptDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gptc/Dialect/Gpt/Attributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "gptc/Dialect/Gpt/Ops.cpp.inc"
      >();
}

RankedTensorType gptc::gpt::inF32(Value tensor) {
  return typeOf(tensor).clone(Float32Type::get(tensor.getContext()));
}

RankedTensorType gptc::gpt::withColumns(Value tensor, int64_t columns) {
  SmallVector<int64_t> shape(shapeOf(tensor));
  shape.back() = columns;
  return typeOf(tensor).clone(shape);
}
