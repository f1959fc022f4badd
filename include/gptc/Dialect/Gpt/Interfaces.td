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

defvar Differentiable = DeclareOpInterfaceMethods<DifferentiableInterface>;
defvar Decomposable = DeclareOpInterfaceMethods<DecomposableInterface>;
defvar HasDimensionRule = DeclareOpInterfaceMethods<HasDimensionRuleInterface>;
defvar HasScalarForm = DeclareOpInterfaceMethods<HasScalarFormInterface>;

#endif
