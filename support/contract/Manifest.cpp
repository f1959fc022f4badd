// The manifest as JSON, and where each rank's elements lie.
#include "support/contract/Manifest.h"

#include "support/base/Format.h"
#include "support/base/Json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>

namespace gptc {

NLOHMANN_JSON_SERIALIZE_ENUM(ElementType, {{ElementType::F32, "f32"},
                                           {ElementType::BF16, "bf16"},
                                           {ElementType::F16, "f16"},
                                           {ElementType::I32, "i32"}})
NLOHMANN_JSON_SERIALIZE_ENUM(StateKind, {{StateKind::Parameter, "parameter"},
                                         {StateKind::Gradient, "gradient"},
                                         {StateKind::Slot, "slot"},
                                         {StateKind::Input, "input"},
                                         {StateKind::Output, "output"},
                                         {StateKind::Counter, "counter"},
                                         {StateKind::Copy, "copy"},
                                         {StateKind::Cache, "cache"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExternalTensor, name, rows, transposed, scalar)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateInfo, name, kind, parameter, type, shape, storedShape,
                                   segments, splitDimension, splitAxes, shardAxes, initializer,
                                   externals, host, buffer, offset, shardStride, slot, frozen,
                                   quantization, rangeAxes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MetricInfo, name, elements, perTarget)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemoryBreakdown, parameters, gradients, optimizer,
                                   inputsAndOutputs, scratch, cache)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileNames, optionalPrefix, ignored)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, microBatch, sequence, bytesSent, parameters,
                                   flopsPerToken, flopsPerTokenFullAttention, memory, hostMemory,
                                   stepSeconds, checkpointCopyBytes, checkpointCopyFits, plan,
                                   choices, state, metrics, fileNames, teacherFileNames)

std::vector<StateBlock> StateInfo::blocksOf(const Mesh &mesh, int rank) const {
  if (!stages.empty() && std::ranges::count(stages, mesh.stageOf(rank)) == 0)
    return {};
  const int64_t rangeRows = shape.front() / mesh.size(rangeAxes);
  const int64_t rangeStart = mesh.index(rangeAxes, rank) * rangeRows;
  const int64_t part = mesh.index(splitAxes, rank), parts = mesh.size(splitAxes),
                storedRows = storedShape.front();
  const int64_t storedColumns =
      std::reduce(storedShape.begin() + 1, storedShape.end(), int64_t{1}, std::multiplies());
  // The ranges of rows or columns that this rank holds, as (global start, length).
  using Runs = std::vector<std::pair<int64_t, int64_t>>;
  const auto runsOf = [&](int64_t dimension, int64_t size) {
    if (segments.empty() || splitDimension != dimension)
      return Runs{{0, size}};
    Runs runs;
    int64_t start = 0;
    for (const int64_t segment : segments) {
      runs.emplace_back(start + part * segment / parts, segment / parts);
      start += segment;
    }
    return runs;
  };
  const auto [column, columns] = runsOf(1, storedColumns).front();

  std::vector<StateBlock> blocks;
  // Counted from this rank's first stored row, so negative for the rows of earlier shards.
  int64_t local = -mesh.index(shardAxes, rank) * storedRows;
  for (const auto &[start, length] : runsOf(0, rangeRows)) {
    const int64_t first = std::max<int64_t>(0, -local);
    const int64_t end = std::min({length, storedRows - local, rangeRows - start});
    if (first < end)
      blocks.push_back({rangeStart + start + first, end - first, column, columns,
                        (local + first) * storedColumns});
    local += length;
  }
  return blocks;
}

bool StateInfo::isFirstHolder(const Mesh &mesh, int rank) const {
  return startsInStageOf(mesh, rank) && mesh.index(replicaAxes(), rank) == 0;
}

std::string Manifest::describeBatch(int64_t globalBatch, const Mesh &mesh) const {
  const int groups = mesh.dataRanks(), each = mesh.devices() / groups;
  return strFormat("micro-batch {} x accumulation {} x {} = {} x {} = {} a step", microBatch,
                   globalBatch / microBatch / groups,
                   each == 1 ? formatCount(groups, "device")
                             : strFormat("{} of {} devices", formatCount(groups, "group"), each),
                   formatCount(globalBatch, "sequence"), formatCount(sequence, "token"),
                   formatCount(globalBatch * sequence, "token"));
}

std::vector<std::string> Manifest::slots() const {
  std::vector<std::string> names;
  for (const StateInfo &each : state)
    if (each.kind == StateKind::Slot && std::ranges::count(names, each.slot) == 0)
      names.push_back(each.slot);
  return names;
}

Manifest Manifest::ofTeacher() const {
  const std::string_view prefix = states::teacherPrefix;
  Manifest teacher;
  teacher.fileNames = teacherFileNames;
  for (StateInfo each : state) {
    if (each.kind != StateKind::Parameter || !each.name.starts_with(prefix))
      continue;
    each.name.erase(0, prefix.size());
    for (ExternalTensor &external : each.externals)
      if (external.name.starts_with(prefix))
        external.name.erase(0, prefix.size());
    teacher.state.push_back(std::move(each));
  }
  return teacher;
}

Manifest Manifest::join(std::vector<Manifest> stages, int own) {
  using enum StateKind;
  std::vector<StateInfo> all;
  std::map<std::string, size_t> numbers;
  for (int stage = 0; stage < std::ssize(stages); ++stage) {
    for (StateInfo &state : stages[stage].state) {
      if (stage != own && state.kind != Parameter && state.kind != Gradient && state.kind != Slot)
        continue;
      const auto [number, isNew] = numbers.try_emplace(state.name, all.size());
      StateInfo &known = isNew ? all.emplace_back() : all[number->second];
      state.stages = std::move(known.stages);
      state.stages.push_back(stage);
      if (isNew || stage == own)
        known = std::move(state);
      else
        known.stages = std::move(state.stages);
    }
  }
  stages[own].state = std::move(all);
  return std::move(stages[own]);
}

bool isPlainName(std::string_view name) {
  return !name.empty() && name.size() <= longestPlainName &&
         std::ranges::all_of(name,
                             [](unsigned char each) { return std::isalnum(each) || each == '_'; });
}

bool isReservedStateName(std::string_view name) {
  using namespace states;
  // clang-format off
  static constexpr std::string_view names[] = {
      states::random, position, "tensor_rank", targetCount, tokenCount,
      clip, stepLoss, gradNorm, evalLoss, nextLogits, lossScale, cleanSteps,
      overflows, scaleWindow, scaleHysteresis, scaleMin, stepLossScale, "loss_sum",
      "gradient_squares", entries::init, entries::micro, entries::last, entries::eval,
      entries::logits, entries::refresh, "to_host", "to_device"};
  static constexpr std::string_view suffixes[] = {".gradient", ".copy", ".whole", ".padded"};
  // clang-format on
  return std::ranges::count(names, name) != 0 || name.starts_with(prefix) ||
         name.starts_with("flat.") || name.starts_with(MetricInfo::statePrefix) ||
         std::ranges::any_of(suffixes, [&](std::string_view end) { return name.ends_with(end); });
}

std::string Manifest::toJson() const { return printJson(*this); }

Manifest Manifest::fromJson(std::string_view json) {
  return parseJson(json, "the manifest", JsonComments::Refused).get<Manifest>();
}

} // namespace gptc
