// Chooses how each op runs on the tensor ranks, from how its operands are held.
#pragma once

#include "Sharding.h"

namespace gptc {

/// If each rank has the operands like this, the op on its parts gives it the results like this.
struct Form {
  llvm::SmallVector<Sharding> operands, results;
};

/// The form that keeps a split operand split, or else one over tokens, or else the one in which
/// every rank does all the work. `held` has no `Partial`.
Form chooseForm(mlir::Operation *op, llvm::ArrayRef<Sharding> held, const ShareBuilder &shares);

/// The dimension that `input`'s becomes under a reshape to `shape`, if it still starts one.
std::optional<int64_t> reshapedDimension(llvm::ArrayRef<int64_t> input, int64_t dimension,
                                         llvm::ArrayRef<int64_t> shape);

} // namespace gptc
