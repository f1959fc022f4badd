#include "runtime/train/CheckpointShard.h"

#include "support/base/Random.h"

#include <algorithm>

namespace gptc {

/// Whether `rank` writes its part of this tensor. Ranks that hold the same elements take turns by
/// tensor, so that all write about the same amount.
static bool isTurnOf(int rank, const Mesh &mesh, const StateInfo &state, size_t tensorNumber) {
  const Axes replicas = state.replicaAxes();
  return state.startsInStageOf(mesh, rank) &&
         static_cast<int>(mix64(tensorNumber) % mesh.size(replicas)) == mesh.index(replicas, rank);
}

CheckpointShard::CheckpointShard(Executor &executor, std::string set,
                                 std::vector<FileTensor> tensors, bool copies)
    : executor(executor), set(std::move(set)), tensors(std::move(tensors)) {
  const int rank = executor.job().rank();
  int64_t elements = 0;
  for (size_t number = 0; number < this->tensors.size(); ++number) {
    const FileTensor &tensor = this->tensors[number];
    if (!isTurnOf(rank, executor.mesh(), tensor.state, number))
      continue;
    for (const StateBlock &block : tensor.blocksOf(executor.mesh(), rank)) {
      pieces.push_back({number, block, elements});
      elements += block.rows * block.columns;
    }
  }
  copy.resize(copies ? elements : 0);
}

void CheckpointShard::takeCopy() {
  for (const auto &[tensor, block, offset] : pieces)
    executor.download(tensors[tensor].state, block.storedOffset,
                      std::span(copy).subspan(offset, block.rows * block.columns));
}

void CheckpointShard::write(Checkpoint &checkpoint, bool fromCopy) const {
  for (const FileTensor &tensor : tensors)
    checkpoint.shapes[set][tensor.external.name] = tensor.shape();
  std::vector<SafetensorsWriter::Tensor> header;
  for (const Piece &piece : pieces) {
    const FileTensor &tensor = tensors[piece.tensor];
    const Rectangle place = tensor.inFile(piece.block);
    header.push_back({pieceName(tensor.external.name, place), {place.rows, place.columns}});
  }

  const std::string name = Checkpoint::shardName(set, executor.job().rank());
  SafetensorsWriter writer(checkpoint.folder / name, header, {});
  std::vector<float> values;
  for (const auto &[number, block, offset] : pieces) {
    const FileTensor &tensor = tensors[number];
    for (int64_t first = 0; first < block.rows; first += tensor.bandRows()) {
      const int64_t rows = std::min(tensor.bandRows(), block.rows - first);
      values.resize(rows * block.columns);
      if (fromCopy)
        std::copy_n(&copy[offset + first * block.columns], values.size(), values.begin());
      else
        executor.download(tensor.state, block.storedOffset + first * block.columns, values);
      tensor.prepareForFile(values, rows);
      writer.append(values);
    }
  }
  writer.commit();
  checkpoint.files[name] = {writer.size(), writer.checksum()};
}

} // namespace gptc
