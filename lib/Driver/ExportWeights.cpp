// Copies a band of rows at a time, so the memory does not depend on the model's size.
#include "ExportWeights.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/contract/RunFiles.h"

#include <algorithm>
#include <cmath>
#include <fnmatch.h>
#include <nlohmann/json.hpp>

namespace gptc {
namespace {

using Shard = std::vector<SafetensorsWriter::Tensor>;

void requireFp16Range(const std::string &name, std::span<const float> values) {
  constexpr float overflows = 65520; // From here on, a number rounds to infinity.
  const auto large =
      std::ranges::find_if(values, [](float value) { return std::abs(value) >= overflows; });
  if (large != values.end())
    throw InputError(strFormat("'{}' has the value {:g}, which fp16 cannot hold; use --dtype bf16",
                               name, *large));
}

void writeShard(const TensorFiles &weights, const Shard &shard, ElementType type,
                const std::filesystem::path &file) {
  SafetensorsWriter writer(file, shard, {{"format", "pt"}}, type);
  std::vector<float> values;
  for (const auto &[name, shape, keepsFp32] : shard) {
    const Rectangle whole = Rectangle::whole(shape);
    for (int64_t row = 0; row < whole.rows; row += whole.bandRows()) {
      const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
      values.resize(band.size());
      weights.read(name, band, values);
      if (type == ElementType::F16 && !keepsFp32)
        requireFp16Range(name, values);
      writer.append(values);
    }
  }
  writer.commit();
}

} // namespace

void exportWeights(const TensorFiles &weights, WeightsFormat format,
                   const std::filesystem::path &folder) {
  std::vector<Shard> shards;
  int64_t total = 0, room = 0;
  for (const auto &[name, shape] : weights.shapes()) {
    // A router's balancing bias moves in steps that 16 bits would round away.
    const bool keepsFp32 = name.ends_with(".e_score_correction_bias");
    const int64_t bytes =
        Rectangle::whole(shape).size() * elementBytes(keepsFp32 ? ElementType::F32 : format.type);
    if (bytes > room) {
      shards.emplace_back();
      room = format.shardBytes;
    }
    shards.back().insert(keepsFp32 ? shards.back().begin() : shards.back().end(),
                         {name, shape, keepsFp32});
    room -= bytes;
    total += bytes;
  }
  if (shards.size() == 1)
    return writeShard(weights, shards.front(), format.type, folder / runFiles::weights);

  nlohmann::json index{{"metadata", {{"total_size", total}}}};
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string file = strFormat("model-{:05}-of-{:05}.safetensors", i + 1, shards.size());
    writeShard(weights, shards[i], format.type, folder / file);
    for (const auto &tensor : shards[i])
      index["weight_map"][tensor.name] = file;
  }
  writeFileAtomically(folder / runFiles::weightsIndex, printJson(index, 2) + '\n');
}

void exportFile(const TensorFiles &weights, ElementType type, const std::filesystem::path &file) {
  Shard all;
  for (const auto &[name, shape] : weights.shapes())
    all.push_back({name, shape});
  writeShard(weights, all, type, file);
}

std::vector<std::string> shardsIn(const std::filesystem::path &folder) {
  std::vector<std::string> names;
  for (const std::filesystem::path &file : listFolder(folder))
    if (::fnmatch("model-[0-9]*-of-[0-9]*.safetensors", file.filename().c_str(), 0) == 0)
      names.push_back(file.filename());
  return names;
}

} // namespace gptc
