// All ops of the gpt dialect.
#ifndef GPTC_GPT_OPS
#define GPTC_GPT_OPS

include "gptc/Dialect/Gpt/Attributes.td"
include "gptc/Dialect/Gpt/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// A pure op whose shapes follow `rule`, in the notation of DimensionRule.h.
class Gpt_RuleOp<string mnemonic, string rule, string unsplittable, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [Pure, HasDimensionRule]> {
  let extraClassDefinition = [{
    ::llvm::FailureOr<DimensionRule> $cppClass::getDimensionRule() {
      return DimensionRule::parse(*this, "}] # rule # [{", "}] # unsplittable # [{");
    }
  }];
}

include "gptc/Dialect/Gpt/ExpertOps.td"
include "gptc/Dialect/Gpt/FormulaOps.td"
include "gptc/Dialect/Gpt/Fp8Ops.td"
include "gptc/Dialect/Gpt/LossOps.td"
include "gptc/Dialect/Gpt/ModelOps.td"
include "gptc/Dialect/Gpt/Nf4Ops.td"
include "gptc/Dialect/Gpt/PrimitiveOps.td"
include "gptc/Dialect/Gpt/FunctionOps.td"
include "gptc/Dialect/Gpt/RecurrentOps.td"
include "gptc/Dialect/Gpt/StateOps.td"
include "gptc/Dialect/Gpt/StructureOps.td"

#endif
