// The interfaces through which passes query an op without knowing its name.
#ifndef GPTC_GPT_INTERFACES
#define GPTC_GPT_INTERFACES

include "mlir/IR/OpBase.td"

class Gpt_Interface<string name> : OpInterface<name> { let cppNamespace = "::gptc::gpt"; }

def DifferentiableInterface : Gpt_Interface<"Differentiable"> {
  let description = [{ Without this, autodiff differentiates the op's decomposition. }];
  let methods = [
    InterfaceMethod<[{
      Builds the gradients of the operands that `gradients` wants, from those of the results.
      Reports an error on failure.
    }], "::llvm::LogicalResult", "differentiate",
    (ins "::gptc::gpt::ExprBuilder &":$builder, "::gptc::gpt::Gradients &":$gradients)>
  ];
}

def DecomposableInterface : Gpt_Interface<"Decomposable"> {
  let methods = [
    InterfaceMethod<"Builds the op's results from simpler ops. Shapes are static by then.",
                    "::llvm::SmallVector<::mlir::Value>", "decompose",
                    (ins "::gptc::gpt::ExprBuilder &":$builder)>
  ];
}

def HasDimensionRuleInterface : Gpt_Interface<"HasDimensionRule"> {
  let description = [{ The rule also verifies the op's shapes. }];
  let methods = [
    InterfaceMethod<"Relates the tensors' dimensions, or reports why their shapes disagree.",
                    "::llvm::FailureOr<::gptc::gpt::DimensionRule>", "getDimensionRule">
  ];
  let verify = [{ return ::llvm::cast<ConcreteOp>($_op).getDimensionRule(); }];
}

def HasScalarFormInterface : Gpt_Interface<"HasScalarForm"> {
  let description = [{ An elementwise primitive. }];
  let methods = [
    InterfaceMethod<"Builds one element, in f32 or i32, with arith and math ops.", "::mlir::Value",
                    "scalarize", (ins "::mlir::OpBuilder &":$builder, "::mlir::ValueRange":$scalars)>
  ];
}

def DiffersInTrainingInterface : Gpt_Interface<"DiffersInTraining"> {
  let description = [{ An op that draws random numbers or regularizes, but only in training. }];
  let methods = [
    InterfaceMethod<[{
      Prepares the op for training if `key` is set, and otherwise for evaluation. An op that draws
      random numbers takes `key` and the next `site`. Returns the value that replaces the op's
      result if the op now does nothing, and otherwise null.
    }], "::mlir::Value", "setTraining", (ins "::mlir::Value":$key, "int64_t &":$site)>
  ];
}

def HasLocalFormInterface : Gpt_Interface<"HasLocalForm"> {
  let description = [{
    An op whose attributes must change when it computes only one rank's part of its result.
  }];
  let methods = [
    InterfaceMethod<"Whether the op can work on this split of an operand, if its rule allows it.",
                    "bool", "acceptsSplit",
                    (ins "int64_t":$dimension, "bool":$contiguous), [{}], [{ return true; }]>,
    InterfaceMethod<[{
      Updates a copy of the op whose types are already the rank's. `whole` is the shape that its
      first result had. With `byTokens`, the batch and the sequence have become one split dimension.
    }], "void", "localize", (ins "::llvm::ArrayRef<int64_t>":$whole, "bool":$byTokens)>
  ];
}

def HasF32OperandsInterface : Gpt_Interface<"HasF32Operands"> {
  let description = [{ An op that takes some operands in f32, whatever the program's precision. }];
  let methods = [
    InterfaceMethod<"Whether this is one of them.", "bool", "needsF32",
                    (ins "::mlir::OpOperand &":$operand)>
  ];
}

def RecurrentInterface : Gpt_Interface<"Recurrent"> {
  let description = [{
    An op whose first result is [batch, sequence, ...], and depends on earlier tokens only through
    a state of a fixed size. It also has a dimension rule.
  }];
  let methods = [
    InterfaceMethod<"Null, or where the state starts afresh.", "::mlir::Value", "getDocuments",
                    (ins), [{ return $_op.getDocumentStarts(); }]>,
    InterfaceMethod<[{
      Builds the first result for some tokens of one sequence, from the operands' `parts` for those
      tokens. The state named `cache` has taken in the tokens before `position`, and now takes in
      `count` more.
    }], "::mlir::Value", "continueFromCache",
    (ins "::gptc::gpt::ExprBuilder &":$builder, "::mlir::ValueRange":$parts,
         "::mlir::Value":$position, "::mlir::Value":$count, "::llvm::StringRef":$cache)>
  ];
}

def HasCacheInterface : Gpt_Interface<"HasCache"> {
  let description = [{ An op that keeps what it needs of earlier tokens in a state of its own. }];
  let methods = [
    InterfaceMethod<"The state's name.", "::llvm::StringRef", "getCacheName", (ins),
                    [{ return $_op.getCache(); }]>,
    InterfaceMethod<"The state's type, which follows the operands' types.",
                    "::mlir::RankedTensorType", "getCacheType">
  ];
}

defvar HasF32Operands = DeclareOpInterfaceMethods<HasF32OperandsInterface>;
defvar Recurrent = DeclareOpInterfaceMethods<RecurrentInterface>;
defvar HasCache = DeclareOpInterfaceMethods<HasCacheInterface>;
defvar DiffersInTraining = DeclareOpInterfaceMethods<DiffersInTrainingInterface>;
defvar HasLocalForm = DeclareOpInterfaceMethods<HasLocalFormInterface>;
// `HasLocalForm`, for an op that also defines `acceptsSplit`.
defvar HasLimitedLocalForm = DeclareOpInterfaceMethods<HasLocalFormInterface, ["acceptsSplit"]>;
defvar Differentiable = DeclareOpInterfaceMethods<DifferentiableInterface>;
defvar Decomposable = DeclareOpInterfaceMethods<DecomposableInterface>;
defvar HasDimensionRule = DeclareOpInterfaceMethods<HasDimensionRuleInterface>;
defvar HasScalarForm = DeclareOpInterfaceMethods<HasScalarFormInterface>;

#endif
