// C++ spellings of values and types.
#pragma once

#include "gptc/Dialect/Exec/Ops.h"

#include <string>

namespace gptc {

/// The shortest literal that reads back as exactly `value`.
std::string floatLiteral(float value);
inline const char *boolLiteral(bool value) { return value ? "true" : "false"; }

/// "float", "BFloat16", ...
inline const char *typeName(ElementType type) { return infoOf(type).cppType; }
inline const char *typeName(mlir::Type type) { return typeName(exec::elementTypeOf(type)); }

/// "Axes::Data | Axes::Tensor".
std::string axesLiteral(Axes axes);

} // namespace gptc
