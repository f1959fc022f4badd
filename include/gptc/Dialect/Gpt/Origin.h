// Tracks which phase, model op and layer each op came from.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc::gpt {

/// The op's recorded origin, or else the forward phase and its own name.
OriginAttr originOf(mlir::Operation *op);
void setOrigin(mlir::Operation *op, OriginAttr origin);

/// `location`, with a name for the kernels of the products that are made at it.
mlir::Location withProductName(mlir::Location location, llvm::StringRef name);
/// Empty if there is none.
llvm::StringRef productNameOf(mlir::Location location);
inline constexpr llvm::StringLiteral headProductName = "head";

/// A builder that gives every op it makes one origin.
class OriginBuilder : private mlir::OpBuilder::Listener, public mlir::OpBuilder {
public:
  explicit OriginBuilder(mlir::MLIRContext *context) : mlir::OpBuilder(context, this) {}
  OriginBuilder(const OriginBuilder &) = delete;

  void setOrigin(OriginAttr next) { origin = next; }
  void setOrigin(Phase phase, llvm::StringRef name, int64_t layer = -1) {
    origin = OriginAttr::get(getContext(), phase, name, layer);
  }

private:
  void notifyOperationInserted(mlir::Operation *op, InsertPoint previous) override;

  OriginAttr origin;
};

} // namespace gptc::gpt
