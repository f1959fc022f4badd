#include "runtime/train/CheckpointShard.h"

#include <algorithm>

namespace gptc {

CheckpointShard::CheckpointShard(Executor &executor, std::string set,
                                 std::vector<FileTensor> tensors, bool copies)
    : executor(executor), set(std::move(set)), tensors(std::move(tensors)) {
  const int rank = executor.job().rank();
  const Mesh &mesh = executor.mesh();
  int64_t elements = 0;
  // Of the ranks that hold the same elements, the one that has the least so far writes a tensor.
  std::map<Axes, std::vector<int64_t>> loads;
  for (size_t number = 0; number < this->tensors.size(); ++number) {
    const FileTensor &tensor = this->tensors[number];
    if (!tensor.state.startsInStageOf(mesh, rank))
      continue;
    const Axes replicas = tensor.state.replicaAxes();
    std::vector<int64_t> &load = loads.try_emplace(replicas, mesh.size(replicas)).first->second;
    const auto least = std::ranges::min_element(load);
    *least += Rectangle::whole(tensor.shape()).size();
    if (least - load.begin() != mesh.index(replicas, rank))
      continue;
    for (const StateBlock &block : tensor.blocksOf(mesh, rank)) {
      pieces.push_back({number, block, elements});
      elements += block.rows * block.columns;
    }
  }
  // The pages are touched only by the first save that training goes on behind.
  copy = std::make_unique_for_overwrite<float[]>(copies ? elements : 0);
}

void CheckpointShard::takeCopy() {
  for (const auto &[tensor, block, offset] : pieces)
    executor.download(tensors[tensor].state, block.storedOffset,
                      std::span(&copy[offset], block.rows * block.columns));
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
