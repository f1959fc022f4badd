// Reads the manifest off a packed program's state declarations.
#include "gptc/Codegen/Codegen.h"

#include "BufferTable.h"
#include "gptc/Analysis/Stages.h"
#include "support/base/Format.h"

using namespace mlir;

namespace gptc {

static StateKind kindOf(gpt::Kind kind) {
  switch (kind) {
  case gpt::Kind::Parameter:
    return StateKind::Parameter;
  case gpt::Kind::Gradient:
    return StateKind::Gradient;
  case gpt::Kind::Slot:
    return StateKind::Slot;
  case gpt::Kind::Input:
    return StateKind::Input;
  case gpt::Kind::Output:
    return StateKind::Output;
  case gpt::Kind::Counter:
    return StateKind::Counter;
  case gpt::Kind::Copy:
    return StateKind::Copy;
  case gpt::Kind::Cache:
    return StateKind::Cache;
  }
  llvm_unreachable("unknown kind of state");
}

static int64_t &shareOf(MemoryBreakdown &memory, gpt::Kind kind) {
  if (kind == gpt::Kind::Parameter || kind == gpt::Kind::Copy)
    return memory.parameters;
  if (kind == gpt::Kind::Gradient)
    return memory.gradients;
  if (kind == gpt::Kind::Cache)
    return memory.cache;
  return kind == gpt::Kind::Slot ? memory.optimizer : memory.inputsAndOutputs;
}

static StateInfo describe(gpt::StateOp state, const BufferTable &buffers) {
  StateInfo info;
  info.name = state.getSymName();
  info.kind = kindOf(state.getKind());
  info.parameter = state.getParameter().value_or("");
  info.slot = state.getHolds().value_or("");
  info.type = exec::elementTypeOf(state.getTensorType().getElementType());
  llvm::append_range(info.shape, state.getUnpaddedShape());
  if (const gpt::SplitAttr split = state.getSplit()) {
    info.segments = split.getSegments().vec();
    info.splitDimension = split.getDimension();
  }
  info.splitAxes = state.getSplitAxes();
  info.shardAxes = state.getShardAxes();
  info.rangeAxes = state.getRangeAxes();
  info.storedShape = state.getTensorType().getShape().vec();
  info.frozen = state.getFrozen();
  if (state.getPacks()) {
    info.storedShape.back() = *state.getPacks();
    info.quantization = state.getQuantized() == gpt::Quantization::Nf4 ? Quantization::Nf4
                                                                       : Quantization::DoubleNf4;
  }
  if (info.shape.empty()) // Files and shards count rows, so a scalar gets one row.
    info.shape = info.storedShape = {1};
  if (auto normal = dyn_cast_if_present<gpt::NormalAttr>(state.getInitAttr()))
    info.initializer = strFormat("normal({:g})", normal.getDeviation().getValueAsDouble());
  if (auto uniform = dyn_cast_if_present<gpt::UniformAttr>(state.getInitAttr()))
    info.initializer = strFormat("{}uniform({:g})", uniform.getLogarithm() ? "log of " : "",
                                 uniform.getBound().getValueAsDouble());
  if (auto fill = dyn_cast_if_present<gpt::FillAttr>(state.getInitAttr()))
    info.initializer = strFormat("constant({:g})", fill.getValue().getValueAsDouble());
  if (state.getKind() == gpt::Kind::Parameter)
    for (const gpt::ExternalAttr external : state.getFileTensors())
      info.externals.push_back({external.getName().str(), external.getRows(),
                                external.getTransposed(), state.getTensorType().getRank() == 0});
  const BufferTable::Reference reference = buffers.find(state);
  info.host = buffers.getBuffers()[reference.buffer].host;
  info.buffer = reference.buffer;
  info.offset = reference.offset;
  info.shardStride = reference.shardStride;
  return info;
}

static FileNames fileNamesIn(ModuleOp module, StringRef attribute) {
  FileNames found;
  if (auto names = module->getAttrOfType<gpt::FileNamesAttr>(attribute)) {
    found.optionalPrefix = names.getPrefix();
    for (StringAttr name : names.getIgnored())
      found.ignored.push_back(name.str());
  }
  return found;
}

/// Every stage's parameters, and on each side the memory of the stage that needs most.
static Manifest describePipeline(ModuleOp program) {
  std::vector<Manifest> stages;
  for (const ModuleOp stage : stagesOf(program))
    stages.push_back(describeProgram(stage));
  const auto largest = [&](MemoryBreakdown Manifest::*side) {
    return std::ranges::max(stages, {},
                            [&](const Manifest &each) { return (each.*side).total(); }).*
           side;
  };
  const MemoryBreakdown memory = largest(&Manifest::memory), host = largest(&Manifest::hostMemory);
  Manifest manifest = Manifest::join(std::move(stages), 0);
  manifest.memory = memory;
  manifest.hostMemory = host;
  return manifest;
}

Manifest describeProgram(ModuleOp module) {
  if (!module.getOps<ModuleOp>().empty())
    return describePipeline(module);
  const BufferTable buffers(module);
  DenseSet<StringRef> containers;
  for (auto state : module.getOps<gpt::StateOp>())
    if (state.getWithin())
      containers.insert(*state.getWithin());

  Manifest manifest;
  for (auto state : module.getOps<gpt::StateOp>()) {
    if (!state.getWithin())
      shareOf(state.getHost() ? manifest.hostMemory : manifest.memory, state.getKind()) +=
          roundUp(state.getBytes(), bufferAlignment);
    if (!containers.contains(state.getSymName()) && !state.getWhole())
      manifest.state.push_back(describe(state, buffers));
    if (state.getSymName() == states::tokens) {
      manifest.microBatch = state.getTensorType().getDimSize(0);
      manifest.sequence = state.getTensorType().getDimSize(1);
    }
  }
  manifest.memory.scratch = module->getAttrOfType<IntegerAttr>(exec::arenaBytesAttrName).getInt() -
                            manifest.memory.total();
  if (auto hostBytes = module->getAttrOfType<IntegerAttr>(exec::hostBytesAttrName))
    manifest.hostMemory.scratch = hostBytes.getInt() - manifest.hostMemory.total();

  manifest.fileNames = fileNamesIn(module, gpt::fileNamesAttrName);
  manifest.teacherFileNames = fileNamesIn(module, gpt::teacherFileNamesAttrName);
  if (auto metrics = module->getAttrOfType<ArrayAttr>(gpt::metricsAttrName))
    for (auto metric : metrics.getAsRange<gpt::ReportedAttr>())
      manifest.metrics.push_back(
          {metric.getName().str(), metric.getElements(), metric.getPerTarget()});
  return manifest;
}

} // namespace gptc
