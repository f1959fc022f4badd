// C++ spellings of values and types.
#pragma once

#include "mlir/IR/Types.h"
#include "support/Target.h"

#include <string>

namespace gptc {

/// The shortest literal that reads back as exactly `value`.
std::string floatLiteral(float value);
inline const char *boolLiteral(bool value) { return value ? "true" : "false"; }

ElementType elementTypeOf(mlir::Type type);
/// "float", "BFloat16", ...
const char *typeName(mlir::Type type);

} // namespace gptc
