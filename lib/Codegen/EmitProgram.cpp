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

std::string factoryOf(exec::KernelOp kernel) {
  const auto sums = llvm::map_to_vector(kernel.getSums(), [](exec::SumRowsOp op) {
    return formatv("{{{0}, {1}}", op.getShape().columns, boolLiteral(op.getAccumulate())).str();
  });
  return formatv("makeRowKernel<kernels::{0}, kernels::{0}_team>(device, {{{1}})",
                 kernel.getSymName(), llvm::join(sums, ", "));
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
    const StringRef target = options.backend == Backend::Cuda ? "cuda" : "cpu";
    out << formatv("// Generated by gptc.\n#include \"runtime/{0}/Kernels.h\"\n", target);
    if (mesh.devices() > 1)
      out << formatv("#include \"runtime/{0}/{1}.h\"\n", target,
                     options.backend == Backend::Cuda ? "Nccl" : "Mpi");
    out << formatv("\nusing namespace gptc;\nusing namespace gptc::{0};\n\nnamespace {{\n", target);
    out << "namespace kernels {\n\n";
    for (auto kernel : module.getOps<exec::KernelOp>())
      if (failed(printKernel(kernel, options.backend, out)))
        return failure();
    out << "} // namespace kernels\n\n";

    printKernelTable();
    out << "// {offset, bytes}\nconstexpr BufferInfo bufferTable[] = {\n";
    for (const BufferTable::Buffer &buffer : buffers.getBuffers())
      out << "  {" << buffer.offset << ", " << buffer.bytes << "},\n";
    out << "};\n\n// {kernel, rows, first operand, inputs, outputs, workspace, first immediate, "
           "{FLOPs, bytes}, collectives awaited}\n";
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

private:
  using Awaited = std::array<size_t, collectiveQueues>;

  void printKernelTable() {
    out << "constexpr KernelInfo kernelTable[] = {\n";
    for (Operation &op : module.getOps()) {
      llvm::TypeSwitch<Operation *>(&op)
          .Case<exec::KernelOp, exec::MatmulOp, exec::AttentionOp, exec::ScatterOp,
                exec::CollectiveOp>([&](auto kernel) {
            kernels.try_emplace(kernel.getSymName(), kernels.size());
            out << "  {\"" << kernel.getSymName() << "\", \"" << exec::categoryOf(kernel)
                << "\", [](Device &device) {\n     return " << factoryOf(kernel)
                << ";\n   }, Arithmetic::"
                << arithmeticNames[static_cast<int>(exec::arithmeticOf(kernel))] << "},\n";
          });
    }
    out << "};\n\n";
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
    DenseMap<Value, size_t> started; // Each collective's number.
    Awaited awaited{};
    for (Operation &op : entry.getOps()) {
      if (auto launch = dyn_cast<exec::LaunchOp>(op)) {
        printLaunch(launch, std::exchange(awaited, {}));
        if (launch.getStarted())
          started.try_emplace(launch.getStarted(), started.size() + 1);
      } else if (auto done = dyn_cast<exec::DoneOp>(op)) {
        auto collective = symbols.lookup<exec::CollectiveOp>(done.getLaunch().getKernel());
        size_t &last = awaited[queueOf(collective.getShape().axis)];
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
    const Work work = exec::workOf(launch, symbols.lookup(launch.getKernel()));
    out << formatv(
        "  {{{0}, {1}, {2}, {3}, {4}, {5}, {6}, {{{7}, {8}}{10}}, // {9}",
        kernels.at(launch.getKernel()), launch.getRows(), operandCount, launch.getInputs().size(),
        launch.getOutputs().size(),
        launch.getWorkspace() ? buffers.find(launch.getWorkspace()).buffer : -1, immediates.size(),
        work.flops, work.bytes, gpt::stringifyPhase(origin.getPhase()),
        awaited == Awaited{} ? "" : formatv(", {{{0}}", llvm::interleaved(awaited)).str());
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
    if (launch.getStarted())
      for (const int64_t count : exec::countsOf(launch))
        llvm::append_values(immediates, llvm::Lo_32(count), llvm::Hi_32(count));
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
