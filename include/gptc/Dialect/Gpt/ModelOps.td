// The ops that models are written in, each followed by the op that autodiff makes of it. Gradient
// ops take the forward op's inputs and redo its cheap work, so that less is kept alive.

defvar SameElements = SameOperandsAndResultElementType;
defvar Cheap = [Differentiable, Decomposable, Recomputable, SameElements];

def Gpt_PositionsOp : Gpt_RuleOp<"positions", "bt,bt->bt", "t", [Decomposable]> {
  let summary = "Each token's position in its sequence, or with `documents` in its document";
  let description = [{
    `documents` takes the batch input `document_starts`.

    ```mlir
    %positions = gpt.positions %tokens documents %starts : (!ids, !ids) -> !ids
    ```
  }];
  let arguments = (ins Gpt_Ids:$tokens, Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_Ids:$result);
  let assemblyFormat =
      "$tokens (`documents` $documentStarts^)? attr-dict `:` functional-type(operands, results)";
}

def Gpt_EmbeddingOp : Gpt_Op<"embedding", [Pure, Primitive, HasDimensionRule, Differentiable,
                                           AllElementTypesMatch<["table", "result"]>]> {
  let summary = "result[i, :] = table[ids[i], :]";
  let description = [{
    The row `padding`, if there is one, gets no gradient from its lookups. The ids may have a
    trailing dimension of 1 in place of the result's columns. With `rank`, the table is that rank's
    equal shard of a larger table, and an id in another shard gives zeros.

    ```mlir
    %x = gpt.embedding %table, %tokens : (tensor<65x128xf32>, tensor<?x64xi32>) -> tensor<?x64x128xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$table, Gpt_Ids:$ids, Optional<Gpt_Rank>:$rank,
                       OptionalAttr<Gpt_Index>:$padding);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_LinearOp : Gpt_RuleOp<"linear", "*k,nk,n->*n", "",
                              [MatmulLike, Differentiable, Decomposable, SameElements]> {
  let summary = "input · weightᵀ + bias";
  let description = [{
    ```mlir
    %y = gpt.linear %x, %w : (tensor<?x64x128xf32>, tensor<512x128xf32>) -> tensor<?x64x512xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$weight, Optional<Gpt_Floats>:$bias);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_LayerNormOp : Gpt_RuleOp<"layer_norm", "*c,c,c->*c", "c", Cheap> {
  let summary = "(x - mean(x)) / sqrt(variance(x) + epsilon) × gain + bias, for each row";
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$gain, Optional<Gpt_Floats>:$bias,
                       Gpt_Positive:$epsilon);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_RmsNormOp : Gpt_RuleOp<"rms_norm", "*c,c->*c", "c", Cheap> {
  let summary = "x / sqrt(mean(x²) + epsilon) × gain, for each row";
  let description = [{
    With `zero_centered`, the factor is 1 + gain. The sum is formed in f32, so a small gain keeps its
    precision in a 16-bit program.
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$gain, Gpt_Positive:$epsilon,
                       UnitAttr:$zero_centered);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_NormGradOp : Gpt_RuleOp<"norm_grad", "*c,c,*c->*c,c", "c", [Internal, Decomposable]> {
  let summary = "The gradients of a norm's input and gain; `centered` for LayerNorm";
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$gain, Gpt_Floats:$gradient,
                       Gpt_Positive:$epsilon, UnitAttr:$centered, UnitAttr:$zero_centered);
  let results = (outs Gpt_Floats:$inputGradient, Gpt_Floats:$gainGradient);
}

def Gpt_GeluOp : Gpt_RuleOp<"gelu", "*->*", "", Cheap # [Pointwise]> {
  let summary = "x (1 + erf(x / √2)) / 2";
  let description = [{ With `tanh`, x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2. }];
  let arguments = (ins Gpt_Floats:$input, UnitAttr:$tanh);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_GeluGradOp : Gpt_RuleOp<"gelu_grad", "*,*->*", "", [Internal, Decomposable, SameElements]> {
  let summary = "gradient × gelu'(input)";
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$gradient, UnitAttr:$tanh);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_SwigluOp : Gpt_RuleOp<"swiglu", "*,*->*", "", Cheap # [Pointwise]> {
  let summary = "gate × sigmoid(gate) × up";
  let arguments = (ins Gpt_Floats:$gate, Gpt_Floats:$up);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_SwigluGradOp : Gpt_RuleOp<"swiglu_grad", "*,*,*->*,*", "", [Internal, Decomposable, SameElements]> {
  let summary = "The gradients of SwiGLU's two inputs";
  let arguments = (ins Gpt_Floats:$gate, Gpt_Floats:$up, Gpt_Floats:$gradient);
  let results = (outs Gpt_Floats:$gateGradient, Gpt_Floats:$upGradient);
}

def Gpt_DropoutOp : Gpt_RuleOp<"dropout", "*c,_->*c", "",
                               [Positional, Differentiable, Decomposable, DiffersInTraining, Recomputable,
                                HasLimitedLocalForm, AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes each element with probability `rate`, and divides the others by 1 - rate";
  let description = [{
    Models leave `key` and `site` out; the training entry point gets both. Without a key the op
    does nothing.
  }];
  let arguments = (ins Gpt_Floats:$input, Optional<Gpt_RandomKey>:$key, Gpt_Rate:$rate,
                       DefaultValuedOptionalAttr<Gpt_Index, "0">:$site,
                       OptionalAttr<Gpt_RandomSliceAttr>:$random_slice);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_RotaryTableOp : Gpt_Op<"rotary_table", [Pure, HasDimensionRule, Decomposable]> {
  let summary = "scale × the cos and sin of position × frequencies[i], for each pair i of a head";
  let description = [{
    There is one frequency for each pair. Frequencies are given rather than computed, because the
    position multiplies their rounding error, and `pow` rounds differently on each target.

    Without an operand, the tables have a row for each position of the sequence. With `positions`,
    they have a row for each token of the batch.

    ```mlir
    %cos, %sin = gpt.rotary_table {frequencies = array<f32: 1.0, 0.1>}
        : tensor<64x1x2xf32>, tensor<64x1x2xf32>
    %cos, %sin = gpt.rotary_table (%positions : !ids) {frequencies = array<f32: 1.0, 0.1>}
        : tensor<?x64x1x2xf32>, tensor<?x64x1x2xf32>
    ```
  }];
  let hasVerifier = 1;
  let arguments = (ins Optional<Gpt_Ids>:$positions, DenseF32ArrayAttr:$frequencies,
                       DefaultValuedOptionalAttr<Gpt_Positive, "1.0">:$scale);
  let results = (outs Gpt_F32s:$cos, Gpt_F32s:$sin);
  let assemblyFormat = [{
    (` ` `(` $positions^ `:` type($positions) `)`)? attr-dict `:` type($cos) `,` type($sin)
  }];
}

def Gpt_RotaryOp : Gpt_Op<"rotary", [Pure, HasDimensionRule, Decomposable, Recomputable,
                                     AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotates lanes (i, i + e) of each head: (a, b) to (a cos - b sin, b cos + a sin)";
  let description = [{
    The input is [batch, sequence, heads, head size], and the tables are either kind that
    `gpt.rotary_table` gives, with e pairs. Lanes from 2e on stay as they are. With `interleaved`,
    the pairs are lanes (2i, 2i + 1).
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$cos, Gpt_Floats:$sin, UnitAttr:$interleaved);
  let results = (outs Gpt_Floats:$result);
  let extraClassDeclaration = [{
    /// Whether each pair has one lane in each half of the head.
    bool pairsHalves();
  }];
  let hasVerifier = 1;
}

include "gptc/Dialect/Gpt/AttentionOps.td"
