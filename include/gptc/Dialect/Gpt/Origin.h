// Tracks which phase, model op and layer each op came from.
#pragma once

#include "gptc/Dialect/Gpt/Ops.h"

namespace gptc::gpt {

/// Once a module has this attribute, its verifier requires an origin on every op that computes.
/// Passes place work by its phase and layer, so a lost origin would give a wrong program.
inline constexpr llvm::StringLiteral tracksOriginsAttrName = "gpt.tracks_origins";

/// The op's recorded origin. An op of a graph that has not been unrolled has none yet, and gets the
/// forward phase and its own name.
OriginAttr originOf(mlir::Operation *op);
void setOrigin(mlir::Operation *op, OriginAttr origin);

/// Wraps `location` with a name, which becomes the kernel name of GEMMs created at that location.
mlir::Location withGemmName(mlir::Location location, llvm::StringRef name);
/// The name that `withGemmName` attached to `location`, or empty.
llvm::StringRef gemmNameOf(mlir::Location location);
inline constexpr llvm::StringLiteral headGemmName = "head";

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
