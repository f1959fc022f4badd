// The divergence of one chunk of a student's logits from its teacher's.
#pragma once

#include "lib/Transforms/Utils/SplitSoftmax.h"

namespace gptc {

class Divergence {
public:
  /// `share` is null unless the vocabulary is split. The ranks then exchange three numbers for each
  /// token.
  Divergence(gpt::Expr student, gpt::Expr teacher, gpt::Expr targets, double temperature,
             int64_t classes, const VocabularyShard *share);

  /// Over the counted targets. It is equal on every rank.
  gpt::Expr sum() const;
  /// The gradient of the student's logits. Both logits must equal those given to the constructor.
  gpt::Expr gradient(gpt::Expr student, gpt::Expr teacher, mlir::Value seed) const;

private:
  gpt::SoftenedRows::Statistics ofWholeRows() const;

  gpt::Expr targets;
  double temperature;
  mlir::Value real;
  /// Each of the `Statistics`, for each rank's columns.
  llvm::SmallVector<llvm::SmallVector<mlir::Value>> parts;
};

} // namespace gptc
