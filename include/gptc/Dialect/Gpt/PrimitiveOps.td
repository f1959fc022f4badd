// The ops that model ops decompose into. All but the GEMM and the scatter are generated code.

def Gpt_ConstantOp : Gpt_Op<"constant", [Pure]> {
  let summary = "A scalar";
  let description = [{
    The value is compiled into the kernel, unless it is `late`: then it is a launch argument, so
    that kernels that differ only in this value can be merged.

    ```mlir
    %half = gpt.constant 0.5 : tensor<f32>
    ```
  }];
  let arguments = (ins F64Attr:$value, UnitAttr:$late);
  let results = (outs 0DTensorOf<[F32, BF16, F16, I32]>:$result);
  let assemblyFormat = "(`late` $late^)? $value attr-dict `:` type($result)";
}

// Operands broadcast to the result as in NumPy: dimensions align on the right, and 1 stretches.
class Gpt_BroadcastingOp<string mnemonic, string formula, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [Pure, Pointwise, HasDimensionRule]> {
  let summary = formula;
  let results = (outs Gpt_Floats:$result);
  code ruleDefinition = [{
    ::llvm::FailureOr<DimensionRule> $cppClass::getDimensionRule() {
      return DimensionRule::broadcasting(*this);
    }
  }];
  let extraClassDefinition = ruleDefinition;
}

class Gpt_ElementwiseOp<string mnemonic, string formula, list<Trait> traits>
    : Gpt_BroadcastingOp<mnemonic, formula, traits # [Primitive, HasScalarForm, Differentiable]>;

// An elementwise op that is one scalar op. Kernels compute in fp32, so its types may differ.
class Gpt_ArithmeticOp<string mnemonic, string formula, string scalarOp, list<Trait> traits>
    : Gpt_ElementwiseOp<mnemonic, formula, traits> {
  let extraClassDefinition = ruleDefinition # [{
    ::mlir::Value $cppClass::scalarize(::mlir::OpBuilder &builder, ::mlir::ValueRange scalars) {
      return ::mlir::}] # scalarOp # [{::create(builder, getLoc(), builder.getF32Type(), scalars);
    }
  }];
}

class Gpt_UnaryOp<string mnemonic, string formula, string scalarOp, list<Trait> traits = []>
    : Gpt_ArithmeticOp<mnemonic, formula, scalarOp, traits # [Recomputable]> {
  let arguments = (ins Gpt_Floats:$input);
}

class Gpt_BinaryOp<string mnemonic, string formula, string scalarOp,
                   list<Trait> traits = [Recomputable]>
    : Gpt_ArithmeticOp<mnemonic, formula, scalarOp, traits> {
  let arguments = (ins Gpt_Floats:$lhs, Gpt_Floats:$rhs);
}

// Not Recomputable: recomputing additions would rebuild the residual stream from all its branches.
def Gpt_AddOp : Gpt_BinaryOp<"add", "lhs + rhs", "arith::AddFOp", []> {
  let description = [{
    Like all arithmetic, it broadcasts its operands as NumPy does.

    ```mlir
    %y = gpt.add %x, %bias : (tensor<?x64x128xf32>, tensor<128xf32>) -> tensor<?x64x128xf32>
    ```
  }];
}
def Gpt_SubOp : Gpt_BinaryOp<"sub", "lhs - rhs", "arith::SubFOp">;
def Gpt_MulOp : Gpt_BinaryOp<"mul", "lhs × rhs", "arith::MulFOp">;
def Gpt_DivOp : Gpt_BinaryOp<"div", "lhs / rhs", "arith::DivFOp">;
def Gpt_NegOp : Gpt_UnaryOp<"neg", "-x", "arith::NegFOp">;
def Gpt_ExpOp : Gpt_UnaryOp<"exp", "exp(x)", "math::ExpOp">;
def Gpt_LogOp : Gpt_UnaryOp<"log", "ln(x)", "math::LogOp", [SingularAtZero]>;
def Gpt_SqrtOp : Gpt_UnaryOp<"sqrt", "sqrt(x)", "math::SqrtOp", [SingularAtZero]>;
def Gpt_TanhOp : Gpt_UnaryOp<"tanh", "tanh(x)", "math::TanhOp">;
def Gpt_ErfOp : Gpt_UnaryOp<"erf", "erf(x)", "math::ErfOp">;
def Gpt_SinOp : Gpt_UnaryOp<"sin", "sin(x)", "math::SinOp">;
def Gpt_CosOp : Gpt_UnaryOp<"cos", "cos(x)", "math::CosOp">;

def Gpt_PowOp : Gpt_ElementwiseOp<"pow", "lhs to the power of rhs",
                                  [Recomputable, SingularAtZero]> {
  let description = [{ A constant exponent from 1 to 8 that is whole becomes multiplications. }];
  let arguments = (ins Gpt_Floats:$lhs, Gpt_Floats:$rhs);
}

def Gpt_BroadcastOp : Gpt_ElementwiseOp<"broadcast", "x, stretched to the result's shape",
                                        [Recomputable, SameOperandsAndResultElementType]> {
  let arguments = (ins Gpt_Tensor:$input);
  let results = (outs Gpt_Tensor:$result);
}

def Gpt_ConvertOp : Gpt_ElementwiseOp<"convert", "x as another type", []> {
  let description = [{
    Kernels compute in fp32, and round every 16-bit result, fused or not. An integer is rounded
    toward zero.
  }];
  let arguments = (ins Gpt_Tensor:$input);
  let results = (outs Gpt_Tensor:$result);
}

def Gpt_WhereOp : Gpt_ElementwiseOp<"where", "`chosen` where lhs compares to rhs, else `otherwise`",
                                    [Recomputable]> {
  let description = [{
    The comparison is `lt`, `le` or `eq`, of two floats or two integers; with NaN it is false.
    Comparing and choosing in one op means that no tensor of booleans ever needs storage.

    ```mlir
    %y = gpt.where lt %x, %zero, %leak, %x : (!x, tensor<f32>, !x, !x) -> !x
    ```
  }];
  let arguments = (ins Gpt_Comparison:$comparison, Gpt_Tensor:$lhs, Gpt_Tensor:$rhs,
                       Gpt_Floats:$chosen, Gpt_Floats:$otherwise);
  let assemblyFormat = "$comparison operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Gpt_ExpectOp : Gpt_BroadcastingOp<"expect", "`value`, which nearly always equals `guess`",
                                     [Internal, Primitive]> {
  let description = [{
    Both have one element for each row. An epilogue works with the guess before the value is known,
    and runs again if the guess was wrong.
  }];
  let arguments = (ins Gpt_F32s:$value, Gpt_F32s:$guess);
}

def Gpt_IotaOp : Gpt_Op<"iota", [Pure, Primitive, Positional, HasDimensionRule]> {
  let summary = "Each element's index along one dimension";
  let description = [{
    ```mlir
    %position = gpt.iota 1 : tensor<?x64x1xi32>
    ```
  }];
  let arguments = (ins Gpt_Index:$dimension);
  let results = (outs Gpt_Ids:$result);
  let assemblyFormat = "$dimension attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Gpt_UniformOp : Gpt_RuleOp<"uniform", "_->*c", "", [Internal, Primitive, Positional]> {
  let summary = "Uniform values in [0, 1)";
  let description = [{
    A value depends only on the key, the site and the element's place in the global batch, whose
    sequences lie along the first dimension.
  }];
  let arguments = (ins Gpt_RandomKey:$key, Gpt_Index:$site, OptionalAttr<Gpt_RandomSliceAttr>:$random_slice);
  let results = (outs RankedTensorOf<[F32]>:$result);
}

def Gpt_ReduceOp : Gpt_RuleOp<"reduce", "*c->*1", "", [Primitive, KeepsF32, Differentiable]> {
  let summary = "Reduces each row to its `sum`, `mean`, `max` or `log_sum_exp`";
  let description = [{
    Equal maxima share the gradient.

    ```mlir
    %mean = gpt.reduce mean %x : (tensor<?x64x128xf32>) -> tensor<?x64x1xf32>
    ```
  }];
  let arguments = (ins Gpt_Reduction:$reduction, Gpt_Floats:$input);
  let results = (outs Gpt_Floats:$result);
  let assemblyFormat = "$reduction $input attr-dict `:` functional-type($input, $result)";
}

def Gpt_SumRowsOp : Gpt_Op<"sum_rows",
                           [Pure, Primitive, KeepsF32, HasDimensionRule, Differentiable]> {
  let summary = "Adds all rows together, in a fixed order";
  let description = [{ The result is one row, or a scalar if the rows have one column. }];
  let arguments = (ins Gpt_Floats:$input);
  let results = (outs RankedTensorOf<[F32]>:$result);
}

def Gpt_MatmulOp : Gpt_Op<"matmul", [Internal, Pure, MatmulLike, Accumulating, HasDimensionRule,
                                     AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "op(lhs) · op(rhs) + bias, with each tensor taken as a matrix of rows by columns";
  let description = [{
    The result and the bias have the operands' element type, or f32. The bias is a row, or, unless
    lhs is transposed, has the result's shape.
  }];
  let extraClassDeclaration = [{
    bool addsMatrix() { return getBias() && shapeOf(getBias()).size() > 1; }
  }];
  let hasVerifier = 1;
  let arguments = (ins Gpt_Floats:$lhs, Gpt_Floats:$rhs, Optional<Gpt_Floats>:$bias,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_EmbeddingGradOp : Gpt_RuleOp<"embedding_grad", "*,*d,_->vd", "v", [Internal, Accumulating]> {
  let summary = "A table in which each row sums the gradients of its lookups";
  let arguments = (ins Gpt_Ids:$ids, Gpt_Floats:$gradient, Optional<Gpt_Rank>:$rank,
                       OptionalAttr<Gpt_Index>:$padding);
  let results = (outs RankedTensorOf<[F32]>:$result);
}
