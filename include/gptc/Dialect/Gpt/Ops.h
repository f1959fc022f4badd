// The gpt dialect.
#pragma once

#include "gptc/Dialect/Gpt/DimensionRule.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "support/contract/Mesh.h"

#include <numeric>

namespace gptc::gpt {

class ExprBuilder;
class StateOp;

/// The arguments and results of `Differentiable::differentiate`.
struct Gradients {
  llvm::SmallVector<mlir::Value> ofResults;  ///< Null where the loss does not depend on a result.
  llvm::SmallVector<bool> wanted;            ///< Whether each operand depends on a parameter.
  llvm::SmallVector<mlir::Value> ofOperands; ///< Null until set. Unwanted gradients are ignored.
};

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): MLIR's own traits are declared this way.
template <typename Op>
class Primitive : public mlir::OpTrait::TraitBase<Op, Primitive> {};
template <typename Op>
class View : public mlir::OpTrait::TraitBase<Op, View> {};
template <typename Op>
class Recomputable : public mlir::OpTrait::TraitBase<Op, Recomputable> {};
template <typename Op>
class Accumulating : public mlir::OpTrait::TraitBase<Op, Accumulating> {};
template <typename Op>
class MatmulLike : public mlir::OpTrait::TraitBase<Op, MatmulLike> {};
template <typename Op>
class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op>
class KeepsF32 : public mlir::OpTrait::TraitBase<Op, KeepsF32> {};
template <typename Op>
class LinearInFirst : public mlir::OpTrait::TraitBase<Op, LinearInFirst> {};
template <typename Op>
class Internal : public mlir::OpTrait::TraitBase<Op, Internal> {};
template <typename Op>
class SingularAtZero : public mlir::OpTrait::TraitBase<Op, SingularAtZero> {};
template <typename Op>
class Positional : public mlir::OpTrait::TraitBase<Op, Positional> {};
/// An op of another dialect that carries a `gpt.origin`.
template <typename Op>
class HasOrigin : public mlir::OpTrait::TraitBase<Op, HasOrigin> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

constexpr bool isRate(double value) { return value >= 0 && value < 1; }

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline int64_t columnsOf(llvm::ArrayRef<int64_t> shape) { return shape.empty() ? 1 : shape.back(); }
inline int64_t rowsOf(llvm::ArrayRef<int64_t> shape) {
  return shape.empty() ? 1 : mlir::ShapedType::getNumElements(shape.drop_back());
}
inline int64_t sumOf(llvm::ArrayRef<int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}
inline bool isFloat(mlir::Value tensor) { return typeOf(tensor).getElementType().isFloat(); }
inline bool isHalf(mlir::Value tensor) { return typeOf(tensor).getElementTypeBitWidth() == 16; }
/// `tensor`'s type with f32 elements.
mlir::RankedTensorType inF32(mlir::Value tensor);
/// `tensor`'s type with another last dimension.
mlir::RankedTensorType withColumns(mlir::Value tensor, int64_t columns);

/// The mesh of the module that is or holds `op`.
Mesh meshOf(mlir::Operation *op);
void setMesh(mlir::ModuleOp module, Mesh mesh);
/// Checks that a collective over `axes` can turn each type in `from` into the matching type in
/// `to`.
mlir::LogicalResult verifyTransfers(mlir::Operation *op, Collective kind, Axes axes,
                                    mlir::TypeRange from, mlir::TypeRange to);

/// "all", or the axes' names with `separator` between them.
std::string namesOf(Axes axes, llvm::StringRef separator);
// For `custom<Axes>` in an op's assembly format.
mlir::ParseResult parseAxes(mlir::AsmParser &parser, mlir::IntegerAttr &axes);
void printAxes(mlir::AsmPrinter &printer, mlir::Operation *op, mlir::IntegerAttr axes);

/// The module attribute that holds a `FileNamesAttr`.
inline constexpr llvm::StringLiteral fileNamesAttrName = "gpt.file_names";
inline constexpr llvm::StringLiteral teacherFileNamesAttrName = "gpt.teacher_file_names";
/// The module attribute that lists a `ReportedAttr` for each metric.
inline constexpr llvm::StringLiteral metricsAttrName = "gpt.metrics";
/// The module has this attribute if a loss could not be fused with its projection.
inline constexpr llvm::StringLiteral wholeLogitsAttrName = "gpt.whole_logits";
/// A pipeline is a module that holds a module for each stage, whose number this attribute gives.
inline constexpr llvm::StringLiteral stageAttrName = "gpt.stage";
/// A forward graph is a function of this name, from tokens and targets to the loss and the logits.
inline constexpr llvm::StringLiteral forwardName = "forward";
/// Names the batch input that a forward graph's argument receives, for the arguments after the
/// tokens and targets. These arguments have the tokens' shape.
inline constexpr llvm::StringLiteral inputAttrName = "gpt.input";
/// The batch input that `gpt.attention` and `gpt.positions` take as `documents`.
inline constexpr llvm::StringLiteral documentStartsName = "document_starts";
/// Returns "tokens", "targets", or the argument's `gpt.input`; empty if that attribute is missing.
llvm::StringRef batchInputName(mlir::FunctionOpInterface forward, unsigned argument);
/// Checks that `forward` takes tokens, targets and named batch inputs, and returns loss and logits.
mlir::LogicalResult verifyForward(mlir::FunctionOpInterface forward);

} // namespace gptc::gpt

#include "gptc/Dialect/Gpt/Dialect.h.inc"
#include "gptc/Dialect/Gpt/Enums.h.inc"
#include "gptc/Dialect/Gpt/Interfaces.h.inc"
#define GET_ATTRDEF_CLASSES
#include "gptc/Dialect/Gpt/Attributes.h.inc"
#define GET_OP_CLASSES
#include "gptc/Dialect/Gpt/Ops.h.inc"
