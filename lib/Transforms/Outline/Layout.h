// Where a tensor's elements lie in a buffer.
#pragma once

#include "mlir/IR/AffineExpr.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace gptc {

/// Element i is at offset + Σ i[d] × strides[d]. Columns are always adjacent.
struct Layout {
  int64_t offset = 0;
  llvm::SmallVector<int64_t, 4> shape, strides;

  static Layout dense(llvm::ArrayRef<int64_t> shape);

  bool operator==(const Layout &) const = default;

  Layout slice(int64_t dimension, int64_t start, int64_t size) const;
  /// The same elements under another shape, if strides can express that.
  std::optional<Layout> reshape(llvm::ArrayRef<int64_t> newShape) const;
  /// The distance between rows when the last `columnDimensions` are taken as one dense row, if
  /// they are dense and the rows are evenly spaced.
  std::optional<int64_t> rowStride(size_t columnDimensions) const;
  /// The elements from the first to the last, gaps included.
  int64_t extent() const;

  /// The start of row `row` of `domain`, to which this tensor is broadcast, less `offset`. It does
  /// not depend on the domain's first size, so one kernel serves any number of rows.
  mlir::AffineExpr rowStart(llvm::ArrayRef<int64_t> domain, mlir::AffineExpr row) const;
};

} // namespace gptc
