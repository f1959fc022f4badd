// Registers the exec dialect and holds its generated definitions.
#include "gptc/Dialect/Exec/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
// The generated parsers and printers call these two.
using gptc::gpt::parseAxes; // NOLINT(misc-unused-using-decls)
using gptc::gpt::printAxes; // NOLINT(misc-unused-using-decls)
using namespace gptc::exec;

#include "gptc/Dialect/Exec/Dialect.cpp.inc"
#include "gptc/Dialect/Exec/Interfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "gptc/Dialect/Exec/Types.cpp.inc"
#define GET_OP_CLASSES
#include "gptc/Dialect/Exec/Ops.cpp.inc"

void ExecDialect::initialize() {
  addTypes<StartedType>();
  addOperations<
#define GET_OP_LIST
#include "gptc/Dialect/Exec/Ops.cpp.inc"
      >();
}
