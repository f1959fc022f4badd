#include "runtime/train/FileTensor.h"

#include "support/base/Error.h"
#include "support/base/Format.h"

#include <algorithm>
#include <set>

namespace gptc {

std::vector<int64_t> FileTensor::shape() const {
  if (external.scalar)
    return {};
  std::vector<int64_t> shape = state.shape;
  shape.front() = external.rows;
  if (external.transposed)
    std::ranges::reverse(shape);
  return shape;
}

std::vector<StateBlock> FileTensor::blocksOf(const Mesh &mesh, int rank, int64_t begin,
                                             int64_t end) const {
  std::vector<StateBlock> blocks;
  for (const StateBlock &held : state.blocksOf(mesh, rank)) {
    const int64_t start = held.row - firstRow;
    const int64_t first = std::max(start, begin), last = std::min(start + held.rows, end);
    if (first < last)
      blocks.push_back({first, last - first, held.column, held.columns,
                        held.storedOffset + (first - start) * held.columns});
  }
  return blocks;
}

Rectangle FileTensor::inFile(const StateBlock &block) const {
  return external.transposed ? Rectangle{block.column, block.columns, block.row, block.rows}
                             : Rectangle{block.row, block.rows, block.column, block.columns};
}

int64_t FileTensor::bandRows() const {
  return external.transposed ? external.rows : Rectangle::whole(state.shape).bandRows();
}

void FileTensor::prepareForFile(std::span<float> values, int64_t rows) const {
  if (!allFinite(values))
    throw RunError(strFormat(
        "{}'{}' is no longer finite, so it was not saved; lower 'optimizer.lr'",
        state.kind == StateKind::Parameter ? "" : "the optimizer's state of ", external.name));
  if (external.transposed)
    transpose(values, rows);
}

static std::vector<FileTensor> tensorsWhere(const Manifest &manifest, const auto &wanted) {
  std::map<std::string_view, const StateInfo *> parameters;
  for (const StateInfo &state : manifest.state)
    if (state.kind == StateKind::Parameter)
      parameters[state.name] = &state;
  std::vector<FileTensor> tensors;
  for (const StateInfo &state : manifest.state) {
    if (!wanted(state))
      continue;
    int64_t row = 0;
    for (const ExternalTensor &external :
         parameters.at(state.kind == StateKind::Parameter ? state.name : state.parameter)
             ->externals) {
      tensors.push_back({state, external, row});
      row += external.rows;
    }
  }
  return tensors;
}

std::vector<FileTensor> weightTensors(const Manifest &manifest) {
  return tensorsWhere(manifest, [](const StateInfo &state) {
    return state.kind == StateKind::Parameter && !state.name.starts_with(states::teacherPrefix);
  });
}

std::vector<FileTensor> trainedTensors(const Manifest &manifest) {
  std::set<std::string_view> trained;
  for (const StateInfo &state : manifest.state)
    if (state.kind == StateKind::Gradient)
      trained.insert(state.parameter);
  return tensorsWhere(manifest,
                      [&](const StateInfo &state) { return trained.contains(state.name); });
}

std::vector<FileTensor> slotTensors(const Manifest &manifest, std::string_view slot) {
  return tensorsWhere(manifest, [&](const StateInfo &state) { return state.slot == slot; });
}

} // namespace gptc
