#include "Layout.h"

#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;

namespace gptc {
namespace {

struct Run {
  int64_t size, stride;
};

/// Merges neighbouring dimensions that are contiguous in memory. The innermost run comes first.
SmallVector<Run> collapse(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  SmallVector<Run> runs;
  for (auto [size, stride] : llvm::zip(llvm::reverse(sizes), llvm::reverse(strides))) {
    if (size == 1)
      continue;
    if (!runs.empty() && stride == runs.back().size * runs.back().stride)
      runs.back().size *= size;
    else
      runs.push_back({size, stride});
  }
  return runs;
}

} // namespace

Layout Layout::dense(ArrayRef<int64_t> shape) {
  Layout layout;
  layout.shape.assign(shape.begin(), shape.end());
  layout.strides.resize(shape.size(), 1);
  for (size_t d = shape.size(); d > 1; --d)
    layout.strides[d - 2] = layout.strides[d - 1] * shape[d - 1];
  return layout;
}

Layout Layout::slice(int64_t dimension, int64_t start, int64_t size) const {
  Layout piece = *this;
  piece.offset += start * strides[dimension];
  piece.shape[dimension] = size;
  return piece;
}

std::optional<Layout> Layout::reshape(ArrayRef<int64_t> newShape) const {
  Layout result = dense(newShape);
  result.offset = offset;
  const SmallVector<Run> runs = collapse(shape, strides);
  const Run *next = runs.begin();
  Run left{1, 1};
  for (auto [size, stride] : llvm::zip(llvm::reverse(newShape), llvm::reverse(result.strides))) {
    if (left.size == 1 && size > 1)
      left = *next++;
    if (left.size % size)
      return std::nullopt;
    stride = left.stride;
    left = {left.size / size, left.stride * size};
  }
  if (!newShape.empty() && result.strides.back() != 1)
    return std::nullopt;
  return result;
}

std::optional<int64_t> Layout::rowStride(size_t columnDimensions) const {
  const int64_t columns = ShapedType::getNumElements(ArrayRef(shape).take_back(columnDimensions));
  const std::optional<Layout> matrix =
      reshape({ShapedType::getNumElements(shape) / columns, columns});
  return matrix ? std::optional(matrix->strides.front()) : std::nullopt;
}

int64_t Layout::extent() const {
  int64_t last = 0;
  for (auto [size, stride] : llvm::zip(shape, strides))
    last += (size - 1) * stride;
  return last + 1;
}

AffineExpr Layout::rowStart(ArrayRef<int64_t> domain, AffineExpr row) const {
  const ArrayRef<int64_t> rows = domain.drop_back();
  // Give a single row the usual stride, so that it reuses the multi-row kernel.
  if (ShapedType::getNumElements(rows) == 1)
    return row * (shape.size() == domain.size() ? shape.back() : 0);

  SmallVector<int64_t> broadcast(domain.size() - shape.size(), 0);
  for (auto [size, stride] : llvm::zip(shape, strides))
    broadcast.push_back(size == 1 ? 0 : stride);
  const SmallVector<Run> runs = collapse(rows, ArrayRef(broadcast).drop_back());
  AffineExpr start = getAffineConstantExpr(0, row.getContext());
  int64_t inner = 1;
  for (const Run &run : runs) {
    const AffineExpr index = row.floorDiv(inner);
    start = (&run == &runs.back() ? index : index % run.size) * run.stride + start;
    inner *= run.size;
  }
  return start;
}

} // namespace gptc
