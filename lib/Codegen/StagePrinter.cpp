#include "StagePrinter.h"

#include "Factories.h"
#include "Literals.h"
#include "gptc/Analysis/Stages.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/base/Format.h"
#include "support/contract/Manifest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;

namespace gptc {
namespace {

/// In the order of `Entry`.
constexpr StringRef entryNames[] = {entries::init,         entries::micro,   entries::last,
                                    entries::eval,         entries::logits,  entries::refresh,
                                    entries::countTargets, entries::prefill, entries::decode};
/// The entry points that a program may lack.
constexpr StringRef optionalEntries[] = {entries::logits, entries::countTargets, entries::prefill,
                                         entries::decode};

std::string launchTableOf(StringRef entry) {
  entry.consume_front(states::prefix);
  return (entry + "Launches").str();
}

uint64_t bitsOf(Attribute immediate) {
  auto real = dyn_cast<FloatAttr>(immediate);
  return (real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(immediate).getValue())
      .getZExtValue();
}

} // namespace

LogicalResult StagePrinter::printTables() {
  out << "// {offset, bytes}\nconstexpr BufferInfo bufferTable[] = {\n";
  for (const BufferTable::Buffer &buffer : buffers.getBuffers())
    out << "  {" << buffer.offset << ", " << buffer.bytes
        << (buffer.slotStride ? strFormat(", {}, {}", buffer.host, buffer.slotStride)
            : buffer.host     ? ", /*host=*/true"
                              : "")
        << "},\n";
  out << "};\n\n// {kernel, rows, first operand, inputs, outputs, workspace, first immediate, "
         "{FLOPs, bytes}, launches awaited}\n";
  for (StringRef name : entryNames)
    if (failed(printEntry(name)))
      return failure();
  out << "// {buffer, offset, shard stride, its axes}; a line for each launch\n"
         "constexpr OperandInfo operandTable[] = {\n"
      << operands << "};\n\n// The last is unused: an array cannot be empty.\n"
      << "constexpr uint32_t immediateTable[] = {";
  for (const uint64_t bits : immediates)
    out << bits << "U, ";
  out << "0};\n\n";
  printSchedule(entries::micro, "stepSchedule");
  printSchedule(entries::eval, "evalSchedule");
  return success();
}

int StagePrinter::queueOf(exec::LaunchOp launch) const {
  const std::optional<int> queue = exec::queueOf(symbols.lookup(launch.getKernel()));
  assert(queue && "the verifier lets only a queue's launches have a result");
  return *queue;
}

LogicalResult StagePrinter::printEntry(StringRef name) {
  auto entry = module.lookupSymbol<func::FuncOp>(name);
  if (!entry && !llvm::is_contained(optionalEntries, name))
    return module.emitError() << "has no entry point @" << name;
  if (!entry || entry.front().without_terminator().empty()) {
    out << "constexpr std::span<const LaunchInfo> " << launchTableOf(name) << ";\n\n";
    return success();
  }
  out << "constexpr LaunchInfo " << launchTableOf(name) << "[] = {\n";
  DenseMap<Value, size_t> started; // Each asynchronous launch's sequence number.
  size_t collectives = 0, offloaded = 0;
  Awaited awaited{};
  for (Operation &op : entry.getOps()) {
    if (auto launch = dyn_cast<exec::LaunchOp>(op)) {
      if (boundaryOf(launch, symbols)) { // Every queue is empty at the end of a task.
        collectives = offloaded = 0;
        awaited = {};
      }
      printLaunch(launch, std::exchange(awaited, {}));
      if (launch.getStarted())
        started[launch.getStarted()] =
            ++(queueOf(launch) < collectiveQueues ? collectives : offloaded);
    } else if (auto done = dyn_cast<exec::DoneOp>(op)) {
      size_t &last = awaited[queueOf(done.getLaunch())];
      last = std::max(last, started.at(done.getStarted()));
    } else if (!isa<exec::AllocOp, exec::StateOp, exec::ViewOp, func::ReturnOp>(op)) {
      return op.emitOpError("cannot be emitted");
    }
  }
  out << "};\n\n";
  return success();
}

void StagePrinter::printLaunch(exec::LaunchOp launch, const Awaited &awaited) {
  const gpt::OriginAttr origin = gpt::originOf(launch);
  Operation *kernel = symbols.lookup(launch.getKernel());
  const Work work = cast<exec::KernelDefinition>(kernel).getWork(launch);
  const ArrayRef<size_t> numbers = ArrayRef(awaited).take_front(
      module->hasAttr(exec::hostBytesAttrName) ? queueCount : collectiveQueues);
  out << strFormat(
      "  {{{}, {}, {}, {}, {}, {}, {}, {{{}, {}}}{}}}, // {}", kernels.at(launch.getKernel()),
      launch.getRows(), operandCount, launch.getInputs().size(), launch.getOutputs().size(),
      launch.getWorkspace() ? buffers.find(launch.getWorkspace()).buffer : -1, immediates.size(),
      work.flops, work.bytes,
      awaited == Awaited{} ? "" : strFormat(", {{{}}}", llvm::interleaved(numbers).str()),
      gpt::stringifyPhase(origin.getPhase()));
  if (origin.getLayer() >= 0)
    out << ", layer " << origin.getLayer();
  out << ": " << launch.getKernel() << "\n";

  operands += " ";
  for (Value operand : llvm::concat<Value>(launch.getInputs(), launch.getOutputs())) {
    const BufferTable::Reference reference = buffers.find(operand);
    operands += strFormat(" {{{}, {}{}}},", reference.buffer, reference.offset,
                          reference.shardStride ? strFormat(", {}, {}", reference.shardStride,
                                                            axesLiteral(reference.shardAxes))
                                                : "");
    ++operandCount;
  }
  operands += "\n";
  if (launch.getImmediates())
    llvm::append_range(immediates, llvm::map_range(*launch.getImmediates(), bitsOf));
  SmallVector<int64_t> sizes;
  if (auto collective = dyn_cast<exec::CollectiveOp>(kernel))
    sizes = exec::countsOf(launch, collective.getShape());
  else if (isa<exec::BoundaryOp>(kernel))
    llvm::append_range(sizes, llvm::map_range(launch.getOperands(), exec::bytesOf));
  else if (isa<exec::TransferOp>(kernel))
    llvm::append_range(sizes, llvm::map_range(launch.getInputs(), exec::bytesOf));
  for (const int64_t size : sizes)
    llvm::append_values(immediates, llvm::Lo_32(size), llvm::Hi_32(size));
}

void StagePrinter::printText(StringRef text) {
  constexpr size_t width = 80;
  do {
    const size_t length = std::min(width - 1, text.take_front(width).find('\n')) + 1;
    out << "\n      \"";
    // Two question marks may start a trigraph, which some compilers replace and others warn of.
    llvm::interleave(
        llvm::split(text.take_front(length), '?'), out,
        [&](StringRef piece) { out.write_escaped(piece); }, "\\?");
    out << '"';
    text = text.substr(length);
  } while (!text.empty());
  out << ",\n";
}

void StagePrinter::printSchedule(StringRef entry, StringRef table) {
  constexpr const char *kinds[] = {"Run", "Send", "Receive", "Wait"};
  const std::vector<PipelineStep> steps = stepsOf(module, entry);
  if (steps.empty())
    return;
  schedules.push_back(table);
  out << "// {kind, task, micro-batch, slot, other stage or message}\nconstexpr PipelineStep "
      << table << "[] = {\n";
  for (const auto &[kind, task, microBatch, slot, other] : steps)
    out << strFormat("  {{PipelineStep::Kind::{}, {}, {}, {}, {}}},\n",
                     kinds[static_cast<int>(kind)], task, microBatch, slot, other);
  out << "};\n\n";
}

void StagePrinter::printFields(const EmitOptions &options, StringRef manifest, StringRef scope) {
  out << "    .config =";
  printText(options.config);
  out << "    .manifest =";
  printText(manifest);
  const auto launchesOf = [&](StringRef entry) { return scope.str() + launchTableOf(entry); };
  out << "    .makeDevice = "
      << (options.backend == Backend::Cpu
              ? strFormat("[](int) {{ return makeDevice{}({}); }},\n",
                          options.cpuUnit == CpuUnit::Fp32 ? ""
                                                           : "<" + typeName(options.cpuUnit) + ">",
                          options.threads)
              : "makeDevice,\n")
      << "    .arenaBytes = " << countIn(module, exec::arenaBytesAttrName)
      << strFormat(",\n    .buffers = {0}bufferTable,\n    .kernels = kernelTable,\n"
                   "    .operands = {0}operandTable,\n    .immediates = {0}immediateTable,\n",
                   scope)
      << "    .entries = {" << llvm::interleaved(llvm::map_range(entryNames, launchesOf)) << "}";
  const Mesh mesh = gpt::meshOf(module);
  if (mesh.devices() > 1) {
    out << strFormat(",\n    .mesh = {{.data = {}, .tensor = {}", mesh.data, mesh.tensor);
    for (const Mesh::Axis &axis : Mesh::axes)
      if (mesh.size(without(axis.bit, Axes::Data | Axes::Tensor)) > 1)
        out << strFormat(", .{} = {}", axis.name, mesh.*axis.size);
    out << "},\n    .fabric = &fabric";
  }
  if (const int64_t hostBytes = countIn(module, exec::hostBytesAttrName))
    out << ",\n    .hostBytes = " << hostBytes;
  if (mesh.pipeline == 1)
    return;
  out << ",\n    .stages = stages";
  for (const StringRef table : schedules)
    out << strFormat(",\n    .{1} = {0}{1}", scope, table);
  out << ",\n    .slots = " << countIn(module, slotsAttrName);
}

} // namespace gptc
