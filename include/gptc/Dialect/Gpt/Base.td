// The gpt dialect, and the types and traits that its ops share.
#ifndef GPTC_GPT_BASE
#define GPTC_GPT_BASE

include "mlir/IR/OpBase.td"

def Gpt_Dialect : Dialect {
  let name = "gpt";
  let cppNamespace = "::gptc::gpt";
  let summary = "Tensors and state of a training step";
  let description = [{
    Tensors are values. Only the state ops have effects. A tensor's last dimension is its
    *columns* and the others, flattened, are its *rows*. A dynamic dimension is the batch, and is
    bound when the entry points are built.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Gpt_Floats : RankedTensorOf<[F32, BF16, F16]>;
def Gpt_F32s : RankedTensorOf<[F32]>;
def Gpt_Ids : RankedTensorOf<[I32]>;
def Gpt_Tensor : RankedTensorOf<[F32, BF16, F16, I32]>;
// Also FP8, which only splits, collectives and the ops of Fp8Ops.td take.
def Gpt_Stored : RankedTensorOf<[F32, BF16, F16, I32, F8E4M3FN, F8E5M2]>;
def Gpt_Scalar : 0DTensorOf<[F32]>;
def Gpt_Rank : 0DTensorOf<[I32]>;
def Gpt_RandomKey : ConfinedType<1DTensorOf<[I32]>,
    [CPred<"::llvm::cast<::mlir::ShapedType>($_self).getDimSize(0) == 5">], "tensor<5xi32>">;

def Gpt_Rate : ConfinedAttr<F64Attr, [AttrConstraint<
    CPred<"::gptc::gpt::isRate(::llvm::cast<::mlir::FloatAttr>($_self).getValueAsDouble())">,
    "that is at least 0 and below 1">]>;
def Gpt_Positive : ConfinedAttr<F64Attr, [AttrConstraint<
    CPred<"::llvm::cast<::mlir::FloatAttr>($_self).getValueAsDouble() > 0">, "that is positive">]>;
def Gpt_Count : ConfinedAttr<I64Attr, [IntPositive]>;
def Gpt_Index : ConfinedAttr<I64Attr, [IntNonNegative]>;

class Gpt_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::gptc::gpt"; }
// The op can be part of a generated kernel.
def Primitive : Gpt_Trait<"Primitive">;
// The op is a view: it moves no data if strides can express its tensors' layouts.
def View : Gpt_Trait<"View">;
// The op costs about as much as reading its result would.
def Recomputable : Gpt_Trait<"Recomputable">;
// The op is a library call that can accumulate into its destination.
def Accumulating : Gpt_Trait<"Accumulating">;
// The op multiplies matrices, so it is a kernel of its own, and its tensors need one precision.
def MatmulLike : Gpt_Trait<"MatmulLike">;
// Each element of the result depends only on the same element of each operand.
def Pointwise : Gpt_Trait<"Pointwise">;
// The op's results stay f32 in a 16-bit program.
def KeepsF32 : Gpt_Trait<"KeepsF32">;
// Only passes create the op. It is not allowed in a forward graph.
def Internal : Gpt_Trait<"Internal">;
// The op is linear in its first operand: f(a + b, ...) = f(a, ...) + f(b, ...).
def LinearInFirst : Gpt_Trait<"LinearInFirst">;
// The op's value or derivative is not finite where an operand is 0.
def SingularAtZero : Gpt_Trait<"SingularAtZero">;
// An element of the result depends on its place in the whole tensor.
def Positional : Gpt_Trait<"Positional">;

class Gpt_Op<string mnemonic, list<Trait> traits = []> : Op<Gpt_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

#endif
