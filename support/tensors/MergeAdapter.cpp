#include "support/tensors/MergeAdapter.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Adapters.h"

namespace gptc {

/// Reads `part` of a matrix, or of its transpose.
static std::vector<float> readFactor(const TensorFiles &files, const std::string &name,
                                     const Rectangle &part, bool transposed) {
  std::vector<float> values(part.size());
  const TensorFiles::Reader read = std::bind_front(&TensorFiles::read, &files, name);
  (transposed ? transposing(read) : read)(part, values);
  return values;
}

void mergeAdapter(TensorFiles &merged, const std::shared_ptr<const TensorFiles> &parts,
                  const std::string &weight, bool transposed, double scale) {
  const std::string a = moduleOfTensor(weight) + adapterASuffix;
  const std::string b = moduleOfTensor(weight) + adapterBSuffix;
  const TensorShapes &shapes = parts->shapes();
  const std::vector<int64_t> &shape = shapes.at(weight);
  const int64_t rank =
      shapes.contains(a) && shapes.contains(b) ? Rectangle::whole(shapes.at(a)).rows : 0;
  if (rank == 0 || shapes.at(a) != std::vector{rank, shape.at(!transposed)} ||
      shapes.at(b) != std::vector{shape.at(transposed), rank})
    throw InputError(
        strFormat("{}: the adapter of '{}' is missing or misshapen", parts->origin(), weight));

  const auto read = [=](const Rectangle &part, std::span<float> values) {
    parts->read(weight, part, values);
    const std::vector<float> left =
        readFactor(*parts, transposed ? a : b, {part.row, part.rows, 0, rank}, transposed);
    const std::vector<float> right =
        readFactor(*parts, transposed ? b : a, {0, rank, part.column, part.columns}, transposed);
    // The product is summed apart from the weight, whose size would swallow its small terms.
    std::vector<float> product;
    for (int64_t row = 0; row < part.rows; ++row) {
      product.assign(part.columns, 0);
      for (int64_t inner = 0; inner < rank; ++inner) {
        const float factor = left[row * rank + inner];
        for (int64_t column = 0; column < part.columns; ++column)
          product[column] += factor * right[inner * part.columns + column];
      }
      for (int64_t column = 0; column < part.columns; ++column)
        values[row * part.columns + column] += static_cast<float>(scale) * product[column];
    }
  };
  merged.compute(weight, shape, {read});
  merged.hide(a);
  merged.hide(b);
}

} // namespace gptc
