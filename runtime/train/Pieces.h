// A state's elements on one rank, cut where the tensors of a weights file meet.
#pragma once

#include "runtime/train/Executor.h"
#include "support/tensors/TensorFiles.h"

namespace gptc {

/// One of the tensors that files hold of a parameter or of an optimizer's slot.
struct FileTensor {
  const StateInfo &state;
  const ExternalTensor &external;
  int64_t firstRow; ///< In the state.

  /// As files have it.
  std::vector<int64_t> shape() const;
  int64_t width() const { return Rectangle::whole(state.shape).columns; }
  /// What `rank` stores of rows `begin` to `end`. All rows are counted from this tensor's first.
  std::vector<StateBlock> blocksOf(const Mesh &mesh, int rank, int64_t begin, int64_t end) const;
  std::vector<StateBlock> blocksOf(const Mesh &mesh, int rank) const {
    return blocksOf(mesh, rank, 0, external.rows);
  }
  /// Where a block lies in the file's tensor.
  Rectangle inFile(const StateBlock &block) const;
  /// The rows to copy at a time. A transposition needs them all.
  int64_t bandRows() const;
  /// Takes `rows` rows of the state to the order of the file. Throws `RunError` unless all are
  /// finite.
  void prepareForFile(std::span<float> values, int64_t rows) const;
};

// These are in the manifest's order.
std::vector<FileTensor> weightTensors(const Manifest &manifest);
/// The weights that are not frozen.
std::vector<FileTensor> trainedTensors(const Manifest &manifest);
std::vector<FileTensor> slotTensors(const Manifest &manifest, std::string_view slot);

void transpose(std::span<float> matrix, int64_t rows);
bool allFinite(std::span<const float> values);

} // namespace gptc
