// Prints a whole program: its kernels, and the constant tables of runtime/train/Program.h. Only the
// tables grow with a model's depth, and they cost the C++ compiler next to nothing.
#include "gptc/Codegen/Codegen.h"

#include "BufferTable.h"
#include "KernelPrinter.h"
#include "Literals.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using llvm::formatv;

namespace gptc {
namespace {

/// In the order of `Entry`.
constexpr StringLiteral entryNames[] = {"init", "micro", "last", "eval", "logits", "refresh"};
/// In the order of `Arithmetic`.
constexpr StringLiteral arithmeticNames[] = {"Fp32", "Tf32", "Half"};

std::string rowFactoryOf(exec::KernelOp kernel, StringRef maker) {
  const auto sums = llvm::map_to_vector(kernel.getSums(), [](exec::SumRowsOp op) {
    return formatv("{{{0}, {1}}", op.getShape().columns, boolLiteral(op.getAccumulate())).str();
  });
  return formatv("{0}<kernels::{1}, kernels::{1}_team>(device, {{{2}})", maker, kernel.getSymName(),
                 llvm::join(sums, ", "));
}

std::string factoryOf(exec::KernelOp kernel) {
  if (kernel.getHost())
    return formatv("gptc::cpu::make_{0}(device)", kernel.getSymName());
  return rowFactoryOf(kernel, "makeRowKernel");
}

std::string factoryOf(exec::TransferOp op) {
  return formatv("makeTransfer(device, OffloadQueue::{0})", op.getToHost() ? "ToHost" : "ToDevice");
}

/// Only CUDA has 16-bit library kernels, so f32 is left to the defaults, which the CPU shares.
std::string typeField(StringRef name, ElementType type) {
  if (type == ElementType::F32)
    return "";
  return formatv(", .{0} = ElementType::{1}", name, type == ElementType::BF16 ? "BF16" : "F16");
}

std::string typeArgument(ElementType type) {
  return type == ElementType::F32 ? "" : formatv("<{0}>", typeName(type)).str();
}

std::string factoryOf(exec::MatmulOp op) {
  const MatmulShape shape = op.getShape();
  return formatv("makeMatmul{10}(device, {{.m = {0}, .n = {1}, .k = {2}, .transposeA = {3}, "
                 ".transposeB = {4}, .strideA = {5}, .strideB = {6}, .strideC = {7}, "
                 ".bias = {8}, .accumulate = {9}{11}{12}{13}})",
                 shape.m, shape.n, shape.k, boolLiteral(shape.transposeA),
                 boolLiteral(shape.transposeB), shape.strideA, shape.strideB, shape.strideC,
                 boolLiteral(shape.bias), boolLiteral(shape.accumulate), typeArgument(shape.output),
                 typeField("input", shape.input), typeField("output", shape.output),
                 shape.tf32 ? ", .tf32 = true" : "");
}

std::string factoryOf(exec::AttentionOp op) {
  const AttentionShape shape = op.getShape();
  static constexpr StringLiteral tensors[] = {"Q",     "K",     "V",     "O",
                                              "GradO", "GradQ", "GradK", "GradV"};
  std::string strides;
  for (auto [tensor, stride] : llvm::zip(tensors, op.getStrides()))
    strides += formatv(", .stride{0} = {1}", tensor, stride);
  std::string maker = formatv("makeAttention<{0}>", shape.headSize);
  if (op.getFlash())
    maker =
        formatv("makeFlashAttention<{0}, {1}, /*Backward=*/{2}, /*Dropout=*/{3}>", shape.headSize,
                typeName(shape.type), boolLiteral(shape.backward), boolLiteral(shape.dropout > 0));
  else if (op.getHalf())
    maker = formatv("makeAttention<{0}, {1}>", shape.headSize, typeName(shape.type));
  return formatv("{8}(device, {{.sequence = {0}, .heads = {1}, .keyHeads = {2}, "
                 ".headSize = {3}, .scale = {4}, .dropout = {5}, .backward = {6}{7}{9}{10}{11}})",
                 shape.sequence, shape.heads, shape.keyHeads, shape.headSize,
                 floatLiteral(shape.scale), floatLiteral(shape.dropout),
                 boolLiteral(shape.backward), strides, maker, typeField("type", shape.type),
                 shape.cudnn ? ", .cudnn = true" : "",
                 shape.headParts > 1 ? formatv(", .headParts = {0}", shape.headParts).str() : "");
}

std::string factoryOf(exec::ScatterOp op) {
  const ScatterShape shape = op.getShape();
  return formatv("makeScatter{4}(device, {{.tableRows = {0}, .columns = {1}, "
                 ".strideValues = {2}, .skippedId = {3}{5}{6}})",
                 shape.tableRows, shape.columns, shape.strideValues, shape.skippedId,
                 typeArgument(shape.values), typeField("values", shape.values),
                 shape.split ? ", .split = true" : "");
}

std::string factoryOf(exec::CollectiveOp op) {
  const auto camel = [](StringRef word) {
    return llvm::convertToCamelFromSnakeCase(word, /*capitalizeFirst=*/true);
  };
  std::string type;
  llvm::raw_string_ostream(type) << op.getElement();
  return formatv("makeCollective(device, {{Collective::{0}, Axis::{1}, ElementType::{2}})",
                 camel(stringifyEnum(op.getKind())), camel(stringifyEnum(op.getAxis())),
                 StringRef(type).upper());
}

uint64_t bitsOf(Attribute immediate) {
  auto real = dyn_cast<FloatAttr>(immediate);
  return (real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(immediate).getValue())
      .getZExtValue();
}

class ProgramPrinter {
public:
  ProgramPrinter(ModuleOp module, const EmitOptions &options, llvm::raw_ostream &out)
      : module(module), options(options), out(out), symbols(module), buffers(module),
        mesh(gpt::meshOf(module)) {}

  LogicalResult print() {
    if (options.backend != Backend::Cuda && module->hasAttr(exec::hostBytesAttrName))
      return module.emitError("has a host arena, which only a CUDA program can have");
    out << "// Generated by gptc.\n";
    const auto hostKernels = llvm::filter_to_vector(
        module.getOps<exec::KernelOp>(), [](exec::KernelOp kernel) { return kernel.getHost(); });
    if (hostKernels.empty())
      return printDevicePart();

    out << "// A GPU's build reads this file twice: as C++ for the host's kernels, and as CUDA for "
           "the rest.\n#ifndef __CUDACC__\n";
    if (failed(printHostPart(hostKernels)))
      return failure();
    out << "#endif\n\n#if defined(__CUDACC__) || defined(GPTC_EMULATED)\n";
    if (failed(printDevicePart(hostKernels)))
      return failure();
    out << "#endif\n";
    return success();
  }

private:
  using Awaited = std::array<size_t, queueCount>;

  static std::string makerOf(exec::KernelOp hostKernel) {
    return formatv("std::unique_ptr<Kernel> make_{0}(Device &device)", hostKernel.getSymName());
  }

  LogicalResult printHostPart(ArrayRef<exec::KernelOp> hostKernels) {
    out << "#include \"runtime/cuda/HostRows.h\"\n\n"
           "namespace gptc::cpu {\nnamespace {\nnamespace kernels {\n\n";
    for (exec::KernelOp kernel : hostKernels)
      if (failed(printKernel(kernel, Backend::Cpu, out)))
        return failure();
    out << "} // namespace kernels\n} // namespace\n\n";
    for (exec::KernelOp kernel : hostKernels)
      out << makerOf(kernel) << " {\n  return " << rowFactoryOf(kernel, "makeHostKernel")
          << ";\n}\n\n";
    out << "} // namespace gptc::cpu\n";
    return success();
  }

  LogicalResult printDevicePart(ArrayRef<exec::KernelOp> hostKernels = {}) {
    const StringRef target = options.backend == Backend::Cuda ? "cuda" : "cpu";
    out << formatv("#include \"runtime/{0}/Kernels.h\"\n", target);
    if (mesh.devices() > 1)
      out << formatv("#include \"runtime/{0}/{1}.h\"\n", target,
                     options.backend == Backend::Cuda ? "Nccl" : "Mpi");
    if (!hostKernels.empty()) {
      out << "\nnamespace gptc::cpu {\n";
      for (exec::KernelOp kernel : hostKernels)
        out << makerOf(kernel) << ";\n";
      out << "} // namespace gptc::cpu\n";
    }
    out << formatv("\nusing namespace gptc;\nusing namespace gptc::{0};\n\nnamespace {{\n", target);
    out << "namespace kernels {\n\n";
    for (auto kernel : module.getOps<exec::KernelOp>())
      if (!kernel.getHost() && failed(printKernel(kernel, options.backend, out)))
        return failure();
    out << "} // namespace kernels\n\n";

    printKernelTable();
    out << "// {offset, bytes}\nconstexpr BufferInfo bufferTable[] = {\n";
    for (const BufferTable::Buffer &buffer : buffers.getBuffers())
      out << "  {" << buffer.offset << ", " << buffer.bytes
          << (buffer.host ? ", /*host=*/true" : "") << "},\n";
    out << "};\n\n// {kernel, rows, first operand, inputs, outputs, workspace, first immediate, "
           "{FLOPs, bytes}, launches awaited}\n";
    for (StringRef name : entryNames)
      if (failed(printEntry(name)))
        return failure();
    out << "// {buffer, offset, shard stride}; a line for each launch\nconstexpr OperandInfo "
           "operandTable[] = {\n"
        << operands << "};\n\n// The last is unused: an array cannot be empty.\n"
        << "constexpr uint32_t immediateTable[] = {";
    for (const uint64_t bits : immediates)
      out << bits << "U, ";
    out << "0};\n\n} // namespace\n\n";
    printProgram();
    return success();
  }

  void printKernelTable() {
    out << "constexpr KernelInfo kernelTable[] = {\n";
    for (Operation &op : module.getOps()) {
      llvm::TypeSwitch<Operation *>(&op)
          .Case<exec::KernelOp, exec::MatmulOp, exec::AttentionOp, exec::ScatterOp,
                exec::CollectiveOp, exec::TransferOp>([&](auto kernel) {
            kernels.try_emplace(kernel.getSymName(), kernels.size());
            out << "  {\"" << kernel.getSymName() << "\", \"" << exec::categoryOf(kernel)
                << "\", [](Device &device) {\n     return " << factoryOf(kernel)
                << ";\n   }, Arithmetic::"
                << arithmeticNames[static_cast<int>(exec::arithmeticOf(kernel))] << "},\n";
          });
    }
    out << "};\n\n";
  }

  /// Of a launch that is only started.
  int queueOf(exec::LaunchOp launch) const {
    const std::optional<int> queue = exec::queueOf(symbols.lookup(launch.getKernel()));
    assert(queue && "the verifier lets only a queue's launches have a result");
    return *queue;
  }

  LogicalResult printEntry(StringRef name) {
    auto entry = module.lookupSymbol<func::FuncOp>(name);
    if (!entry)
      return module.emitError() << "has no entry point @" << name;
    if (entry.front().without_terminator().empty()) {
      out << "constexpr std::span<const LaunchInfo> " << name << "Launches;\n\n";
      return success();
    }
    out << "constexpr LaunchInfo " << name << "Launches[] = {\n";
    DenseMap<Value, size_t> started; // Each one's number.
    size_t collectives = 0, offloaded = 0;
    Awaited awaited{};
    for (Operation &op : entry.getOps()) {
      if (auto launch = dyn_cast<exec::LaunchOp>(op)) {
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

  void printLaunch(exec::LaunchOp launch, const Awaited &awaited) {
    const gpt::OriginAttr origin = gpt::originOf(launch);
    Operation *kernel = symbols.lookup(launch.getKernel());
    const Work work = exec::workOf(launch, kernel);
    const ArrayRef<size_t> numbers = ArrayRef(awaited).take_front(
        module->hasAttr(exec::hostBytesAttrName) ? queueCount : collectiveQueues);
    out << formatv(
        "  {{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {{{7}, {8}}{10}}, // {9}",
        kernels.at(launch.getKernel()), launch.getRows(), operandCount, launch.getInputs().size(),
        launch.getOutputs().size(),
        launch.getWorkspace() ? buffers.find(launch.getWorkspace()).buffer : -1, immediates.size(),
        work.flops, work.bytes, gpt::stringifyPhase(origin.getPhase()),
        awaited == Awaited{} ? "" : formatv(", {{{0}}", llvm::interleaved(numbers)).str());
    if (origin.getLayer() >= 0)
      out << ", layer " << origin.getLayer();
    out << ": " << launch.getKernel() << "\n";

    operands += " ";
    for (Value operand : llvm::concat<Value>(launch.getInputs(), launch.getOutputs())) {
      const BufferTable::Reference reference = buffers.find(operand);
      operands +=
          formatv(" {{{0}, {1}{2}},", reference.buffer, reference.offset,
                  reference.shardStride ? ", " + std::to_string(reference.shardStride) : "");
      ++operandCount;
    }
    operands += "\n";
    if (launch.getImmediates())
      llvm::append_range(immediates, llvm::map_range(*launch.getImmediates(), bitsOf));
    SmallVector<int64_t> sizes;
    if (isa<exec::CollectiveOp>(kernel))
      sizes = exec::countsOf(launch);
    else if (isa<exec::TransferOp>(kernel))
      llvm::append_range(sizes, llvm::map_range(launch.getInputs(), exec::bytesOf));
    for (const int64_t size : sizes)
      llvm::append_values(immediates, llvm::Lo_32(size), llvm::Hi_32(size));
  }

  void printText(StringRef text) {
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

  void printProgram() {
    out << "const Program &gptc::compiledProgram() {\n  static const Program program{\n    .config "
           "=";
    printText(options.config);
    out << "    .manifest =";
    printText(options.manifest);
    out << "    .makeDevice = "
        << (options.backend == Backend::Cpu
                ? formatv("[](int) {{ return makeDevice({0}); },\n", options.threads).str()
                : "makeDevice,\n")
        << "    .arenaBytes = "
        << module->getAttrOfType<IntegerAttr>(exec::arenaBytesAttrName).getInt()
        << ",\n    .buffers = bufferTable,\n    .kernels = kernelTable,\n"
        << "    .operands = operandTable,\n    .immediates = immediateTable,\n    .entries = {"
        << llvm::interleaved(entryNames, "Launches, ") << "Launches}";
    if (mesh.devices() > 1)
      out << formatv(",\n    .mesh = {{.data = {0}, .tensor = {1}},\n    .fabric = &fabric",
                     mesh.data, mesh.tensor);
    if (auto hostBytes = module->getAttrOfType<IntegerAttr>(exec::hostBytesAttrName))
      out << ",\n    .hostBytes = " << hostBytes.getInt();
    out << "};\n  return program;\n}\n";
  }

  ModuleOp module;
  const EmitOptions &options;
  llvm::raw_ostream &out;
  SymbolTable symbols;
  BufferTable buffers;
  Mesh mesh;
  DenseMap<StringRef, size_t> kernels;
  std::string operands;
  size_t operandCount = 0;
  SmallVector<uint64_t> immediates;
};

} // namespace

LogicalResult emitProgram(ModuleOp module, const EmitOptions &options, llvm::raw_ostream &out) {
  return ProgramPrinter(module, options, out).print();
}

} // namespace gptc
