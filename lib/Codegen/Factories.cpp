#include "Factories.h"

#include "Literals.h"
#include "support/base/Format.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {
namespace {

std::string camelCase(StringRef word) {
  return llvm::convertToCamelFromSnakeCase(word, /*capitalizeFirst=*/true);
}

std::string literal(bool value) { return boolLiteral(value); }
std::string literal(int32_t value) { return std::to_string(value); }
std::string literal(int64_t value) { return std::to_string(value); }
std::string literal(float value) { return floatLiteral(value); }
std::string literal(ElementType type) {
  return strFormat("ElementType::{}", infoOf(type).enumerator);
}
std::string literal(GroupedMatmulShape::Form form) {
  return "GroupedMatmulShape::Form::" + camelCase(stringifyEnum(gpt::GroupedForm(form)));
}
std::string literal(Collective kind) {
  return "Collective::" + camelCase(stringifyEnum(gpt::CollectiveKind(kind)));
}
std::string literal(Axes axes) { return axesLiteral(axes); }

template <typename Shape>
std::string fieldsOf(Shape shape) {
  SmallVector<std::string> fields;
  exec::forEachField(shape, [&](const exec::FieldName &name, auto value) {
    fields.push_back("." + name.field + " = " + literal(value));
  });
  return "{" + llvm::join(fields, ", ") + "}";
}

std::string sumsOf(exec::KernelOp kernel) {
  const auto sums = llvm::map_to_vector(kernel.getSums(), [](exec::SumRowsOp op) {
    return strFormat("{{{}, {}}}", op.getShape().columns, boolLiteral(op.getAccumulate()));
  });
  return "{" + llvm::join(sums, ", ") + "}";
}

/// Calls `factory<arguments>` with every field of `shape`. A last argument of "float" is left to
/// the template's default.
template <typename Shape>
std::string callFactory(StringRef factory, Shape shape, SmallVector<std::string> arguments = {}) {
  if (!arguments.empty() && arguments.back() == typeName(ElementType::F32))
    arguments.pop_back();
  return strFormat("{}{}(device, {})", factory,
                   arguments.empty() ? "" : "<" + llvm::join(arguments, ", ") + ">",
                   fieldsOf(shape));
}

std::string callMatmulFactory(exec::MatmulOp op) {
  exec::KernelOp epilogue = op.findEpilogue();
  if (!epilogue)
    return callFactory("makeMatmul", op.getShape(), {typeName(op.getOutput())});
  SmallVector<std::string> operands;
  for (const Type type : op.getEpilogueOperandsAttr().getAsValueRange<TypeAttr>())
    operands.push_back(
        strFormat("{{{}, {}}}", cast<MemRefType>(type).getNumElements(),
                  literal(exec::elementTypeOf(cast<MemRefType>(type).getElementType()))));
  return strFormat("makeFusedMatmul<kernels::{0}, kernels::{0}_team, kernels::{0}_tiles, {1}, "
                   "/*TransposeB=*/{2}, /*Cutlass=*/{3}>(device, {4}, \"{0}\", {5}, {{{6}}})",
                   epilogue.getSymName(), typeName(op.getOutput()), literal(op.getTransposeB()),
                   literal(op.getCutlass()), fieldsOf(op.getShape()), sumsOf(epilogue),
                   llvm::join(operands, ", "));
}

/// CUDA's `AttentionOptions`, or nothing if the factory's default will do.
template <typename Shape>
std::string attentionOptionsOf(const Shape &shape) {
  if (shape.valueSize == shape.headSize && !shape.window && shape.softcap == 0 && !shape.sinks)
    return "";
  return strFormat(
      "AttentionOptions</*ValueSize=*/{}, /*Window=*/{}, /*Softcap=*/{}, /*Sinks=*/{}>",
      shape.valueSize, literal(shape.window > 0), literal(shape.softcap > 0), literal(shape.sinks));
}

std::string callAttentionFactory(exec::AttentionOp op, Backend backend) {
  const AttentionShape shape = op.getShape();
  SmallVector<std::string> arguments{literal(shape.headSize), typeName(shape.type)};
  if (backend == Backend::Cpu) {
    if (shape.valueSize != shape.headSize)
      arguments.push_back(literal(shape.valueSize));
    return callFactory("makeAttention", shape, arguments);
  }
  if (op.getFlash()) {
    arguments.push_back("/*Backward=*/" + literal(shape.backward));
    arguments.push_back("/*Dropout=*/" + literal(shape.dropout > 0));
  }
  const std::string options = attentionOptionsOf(shape);
  if (shape.documents || !options.empty())
    arguments.emplace_back(shape.documents ? "Attends::Document" : "Attends::Sequence");
  if (!options.empty())
    arguments.push_back(options);
  return callFactory(op.getFlash() ? "makeFlashAttention" : "makeAttention", shape, arguments);
}

std::string callAttentionFactory(exec::CachedAttentionOp op, Backend backend) {
  const CachedAttentionShape shape = op.getShape();
  SmallVector<std::string> arguments{literal(shape.headSize), typeName(shape.type)};
  if (backend == Backend::Cpu && shape.valueSize != shape.headSize)
    arguments.push_back(literal(shape.valueSize));
  if (const std::string options = attentionOptionsOf(shape);
      backend == Backend::Cuda && !options.empty())
    arguments.push_back(options);
  return callFactory(shape.queries == 1 ? "makeDecodeAttention"
                     : op.getFlash()    ? "makeFlashPrefillAttention"
                                        : "makePrefillAttention",
                     shape, arguments);
}

/// Returns nothing if the CPU's factory is called as CUDA's is. The CPU's library reads most types
/// from the shape, and its GEMMs need only their unit at compile time.
std::string callCpuFactory(Operation *kernel, CpuUnit unit) {
  SmallVector<std::string> ofGemm;
  if (exec::arithmeticOf(kernel) != Arithmetic::Fp32)
    ofGemm.push_back(typeName(unit));
  return llvm::TypeSwitch<Operation *, std::string>(kernel)
      .Case([&](exec::MatmulOp op) -> std::string {
        exec::KernelOp epilogue = op.findEpilogue();
        if (!epilogue)
          return callFactory("makeMatmul", op.getShape(), ofGemm);
        ofGemm.insert(ofGemm.begin(), {strFormat("kernels::{}_tiles", epilogue.getSymName()),
                                       typeName(op.getOutput())});
        return strFormat("makeFusedMatmul<{}>(device, {}, {})", llvm::join(ofGemm, ", "),
                         fieldsOf(op.getShape()), sumsOf(epilogue));
      })
      .Case([&](exec::GroupedMatmulOp op) {
        return callFactory("makeGroupedMatmul", op.getShape(), ofGemm);
      })
      .Case([](exec::CausalConvOp op) {
        const CausalConvShape shape = op.getShape();
        return callFactory("makeCausalConv", shape,
                           {literal(shape.channels), literal(shape.taps), typeName(shape.type)});
      })
      .Case([](exec::GatedDeltaRuleOp op) {
        const GatedDeltaRuleShape shape = op.getShape();
        return callFactory("makeGatedDeltaRule", shape,
                           {literal(shape.keySize), literal(shape.valueSize),
                            "/*Backward=*/" + literal(shape.backward), typeName(shape.type)});
      })
      .Case([](exec::ScatterOp op) { return callFactory("makeScatter", op.getShape()); })
      .Case([](exec::GroupedSumOp op) { return callFactory("makeGroupedSum", op.getShape()); })
      .Case([](exec::DequantizeOp op) { return callFactory("makeDequantize", op.getShape()); })
      .Default(std::string());
}

} // namespace

std::string typeName(CpuUnit unit) {
  return unit == CpuUnit::Amx      ? "gemm::Amx"
         : unit == CpuUnit::Avx512 ? "gemm::Avx512"
                                   : "gemm::Fp32";
}

std::string literalOf(EpilogueShape shape) { return fieldsOf(shape); }

std::string rowFactoryOf(exec::KernelOp kernel, StringRef maker) {
  return strFormat("{0}<kernels::{1}, kernels::{1}_team>(device, {2})", maker, kernel.getSymName(),
                   sumsOf(kernel));
}

std::string factoryCallOf(Operation *kernel, const EmitOptions &options) {
  if (options.backend == Backend::Cpu)
    if (std::string call = callCpuFactory(kernel, options.cpuUnit); !call.empty())
      return call;
  return llvm::TypeSwitch<Operation *, std::string>(kernel)
      .Case([](exec::KernelOp op) -> std::string {
        if (op.getHost())
          return strFormat("gptc::cpu::make_{}(device)", op.getSymName());
        return rowFactoryOf(op, "makeRowKernel");
      })
      .Case([](exec::TransferOp op) -> std::string {
        return strFormat("makeTransfer(device, OffloadQueue::{})",
                         op.getToHost() ? "ToHost" : "ToDevice");
      })
      .Case([](exec::CollectiveOp op) { return callFactory("makeCollective", op.getShape()); })
      .Case([](exec::MatmulOp op) { return callMatmulFactory(op); })
      .Case([](exec::QuantizeOp op) {
        const QuantizeShape shape = op.getShape();
        return callFactory("makeQuantize", shape,
                           {literal(shape.output), "/*Casts=*/" + literal(shape.casts())});
      })
      .Case([](exec::DequantizeOp op) {
        return callFactory("makeDequantize", op.getShape(), {typeName(op.getType())});
      })
      .Case<exec::AttentionOp, exec::CachedAttentionOp>(
          [&](auto op) { return callAttentionFactory(op, options.backend); })
      .Case([](exec::CausalConvOp op) {
        return callFactory("makeCausalConv", op.getShape(),
                           {literal(op.getShape().taps), typeName(op.getType())});
      })
      .Case([](exec::GatedDeltaRuleOp op) {
        return callFactory("makeGatedDeltaRule", op.getShape(),
                           {"/*Backward=*/" + literal(op.getBackward()), typeName(op.getType())});
      })
      .Case([](exec::ScatterOp op) {
        return callFactory("makeScatter", op.getShape(), {typeName(op.getValues())});
      })
      .Case([](exec::SortOp op) { return callFactory("makeSort", op.getShape()); })
      .Case([](exec::GroupedMatmulOp op) {
        return callFactory(op.getCutlass() ? "makeGroupedMatmulWithCutlass" : "makeGroupedMatmul",
                           op.getShape(), {literal(op.getShape().form), typeName(op.getType())});
      })
      .Case([](exec::GroupedSumOp op) {
        return callFactory("makeGroupedSum", op.getShape(), {typeName(op.getType())});
      });
}

std::string factoryHeaderOf(Operation *kernel, Backend backend) {
  if (isa<exec::KernelOp, exec::TransferOp, exec::CollectiveOp, exec::BoundaryOp>(kernel))
    return "";
  auto matmul = dyn_cast<exec::MatmulOp>(kernel);
  const std::string name =
      (matmul && matmul.getEpilogue() ? "Fused" : "") + camelCase(kernel->getName().stripDialect());
  return backend == Backend::Cuda ? "runtime/cuda/" + name + "Kernels.h"
                                  : "runtime/cpu/" + name + ".h";
}

} // namespace gptc
