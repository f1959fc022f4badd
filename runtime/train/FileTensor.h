// Maps the elements of a state that one rank stores to the tensors of a weights file.
#pragma once

#include "runtime/train/Executor.h"
#include "support/tensors/TensorFiles.h"

namespace gptc {

/// One tensor of a weights file: all or some rows of a parameter or of an optimizer slot.
struct FileTensor {
  const StateInfo &state;
  const ExternalTensor &external;
  int64_t firstRow; ///< This tensor's first row within the state.

  /// The tensor's shape in files.
  std::vector<int64_t> shape() const;
  int64_t width() const { return Rectangle::whole(state.shape).columns; }
  /// What `rank` stores of rows `begin` to `end`. All rows are counted from this tensor's first.
  std::vector<StateBlock> blocksOf(const Mesh &mesh, int rank, int64_t begin, int64_t end) const;
  std::vector<StateBlock> blocksOf(const Mesh &mesh, int rank) const {
    return blocksOf(mesh, rank, 0, external.rows);
  }
  /// Where a block lies in the file's tensor.
  Rectangle inFile(const StateBlock &block) const;
  /// The number of rows to copy at a time. A transposed tensor is copied all at once.
  int64_t bandRows() const;
  /// Rearranges `rows` rows of the state into the file's layout, in place. Throws `RunError` unless
  /// all values are finite.
  void prepareForFile(std::span<float> values, int64_t rows) const;
};

// The functions below list tensors in the manifest's order.
/// The model's own weights, without a teacher's.
std::vector<FileTensor> weightTensors(const Manifest &manifest);
/// The weights that are not frozen.
std::vector<FileTensor> trainedTensors(const Manifest &manifest);
std::vector<FileTensor> slotTensors(const Manifest &manifest, std::string_view slot);

} // namespace gptc
