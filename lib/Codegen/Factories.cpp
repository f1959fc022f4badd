#include "Factories.h"

#include "Literals.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace gptc {

std::string rowFactoryOf(exec::KernelOp kernel, StringRef maker) {
  const auto sums = llvm::map_to_vector(kernel.getSums(), [](exec::SumRowsOp op) {
    return formatv("{{{0}, {1}}", op.getShape().columns, boolLiteral(op.getAccumulate())).str();
  });
  return formatv("{0}<kernels::{1}, kernels::{1}_team>(device, {{{2}})", maker, kernel.getSymName(),
                 llvm::join(sums, ", "));
}

namespace {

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

std::string camelCase(StringRef word) {
  return llvm::convertToCamelFromSnakeCase(word, /*capitalizeFirst=*/true);
}

std::string typeArgument(ElementType type) {
  return type == ElementType::F32 ? "" : formatv("<{0}>", typeName(type)).str();
}

std::string factoryOf(exec::MatmulOp op) {
  const MatmulShape shape = op.getShape();
  return formatv("makeMatmul{10}(device, {{.m = {0}, .n = {1}, .k = {2}, .transposeA = {3}, "
                 ".transposeB = {4}, .strideA = {5}, .strideB = {6}, .strideC = {7}, "
                 ".bias = {8}, .accumulate = {9}{11}{12}{13}{14}})",
                 shape.m, shape.n, shape.k, boolLiteral(shape.transposeA),
                 boolLiteral(shape.transposeB), shape.strideA, shape.strideB, shape.strideC,
                 boolLiteral(shape.bias), boolLiteral(shape.accumulate), typeArgument(shape.output),
                 typeField("input", shape.input), typeField("output", shape.output),
                 shape.tf32 ? ", .tf32 = true" : "",
                 shape.strideBias ? formatv(", .strideBias = {0}", shape.strideBias).str() : "");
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
  return formatv(
      "{8}(device, {{.sequence = {0}, .heads = {1}, .keyHeads = {2}, "
      ".headSize = {3}, .scale = {4}, .dropout = {5}, .backward = {6}{7}{9}{10}{11}{12}})",
      shape.sequence, shape.heads, shape.keyHeads, shape.headSize, floatLiteral(shape.scale),
      floatLiteral(shape.dropout), boolLiteral(shape.backward), strides, maker,
      typeField("type", shape.type), shape.cudnn ? ", .cudnn = true" : "",
      shape.headParts > 1 ? formatv(", .headParts = {0}", shape.headParts).str() : "",
      shape.atomic ? ", .atomic = true" : "");
}

std::string factoryOf(exec::ScatterOp op) {
  const ScatterShape shape = op.getShape();
  return formatv("makeScatter{4}(device, {{.tableRows = {0}, .columns = {1}, "
                 ".strideValues = {2}, .skippedId = {3}{5}{6}})",
                 shape.tableRows, shape.columns, shape.strideValues, shape.skippedId,
                 typeArgument(shape.values), typeField("values", shape.values),
                 shape.split ? ", .split = true" : "");
}

std::string factoryOf(exec::SortOp op) {
  return formatv("makeSort(device, {{.experts = {0}, .choices = {1}})", op.getExperts(),
                 op.getChoices());
}

std::string factoryOf(exec::GroupedMatmulOp op) {
  const GroupedMatmulShape shape = op.getShape();
  return formatv(
      "makeGroupedMatmul<GroupedMatmulShape::Form::{0}{1}>(device, {{"
      ".form = GroupedMatmulShape::Form::{0}, .experts = {2}, .outputs = {3}, "
      ".inputs = {4}, .strideX = {5}, .strideY = {6}, .bias = {7}, .accumulate = {8}{9}})",
      camelCase(stringifyEnum(op.getForm())),
      op.getHalf() ? std::string(", ") + typeName(shape.type) : "", shape.experts, shape.outputs,
      shape.inputs, shape.strideX, shape.strideY, boolLiteral(shape.bias),
      boolLiteral(shape.accumulate), typeField("type", shape.type));
}

std::string factoryOf(exec::GroupedSumOp op) {
  const GroupedSumShape shape = op.getShape();
  return formatv("makeGroupedSum{0}(device, {{.experts = {1}, .columns = {2}, .stride = {3}, "
                 ".accumulate = {4}{5}})",
                 typeArgument(shape.type), shape.experts, shape.columns, shape.stride,
                 boolLiteral(shape.accumulate), typeField("type", shape.type));
}

std::string factoryOf(exec::CollectiveOp op) {
  std::string type;
  llvm::raw_string_ostream(type) << op.getElement();
  return formatv("makeCollective(device, {{Collective::{0}, Axis::{1}, ElementType::{2}})",
                 camelCase(stringifyEnum(op.getKind())), camelCase(stringifyEnum(op.getAxis())),
                 StringRef(type).upper());
}

} // namespace

std::string factoryCallOf(Operation *kernel) {
  return llvm::TypeSwitch<Operation *, std::string>(kernel)
      .Case<exec::KernelOp, exec::MatmulOp, exec::AttentionOp, exec::ScatterOp, exec::SortOp,
            exec::GroupedMatmulOp, exec::GroupedSumOp, exec::CollectiveOp, exec::TransferOp>(
          [](auto op) { return factoryOf(op); });
}

} // namespace gptc
