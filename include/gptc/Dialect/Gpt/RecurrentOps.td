// Ops that run along the sequence, and remember a fixed amount of it. Each is followed by the ops
// that autodiff and generation make of it.

class Gpt_AlongSequence<string tensors> {
  string text = tensors # [{
    (`documents` $documentStarts^)? attr-dict `:` functional-type(operands, results)
  }];
}

def Gpt_CausalConvOp : Gpt_RuleOp<"causal_conv", "btc,ck,bt->btc", "tk",
    [MatmulLike, Differentiable, Recurrent, AllElementTypesMatch<["input", "weight", "result"]>]> {
  let summary = "result[t, c] = Σ weight[c, taps - 1 - lag] × input[t - lag, c]";
  let description = [{
    The input is [batch, sequence, channels], and the weight is [channels, taps], with at most 32
    taps. The last tap takes the current token. Tokens before the sequence count as zeros, and with
    `documents`, so do those before a token's document.

    ```mlir
    %y = gpt.causal_conv %x, %w documents %starts : (!x, tensor<128x4xf32>, !ids) -> !x
    ```
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$weight, Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_Floats:$result);
  let assemblyFormat = Gpt_AlongSequence<"$input `,` $weight">.text;
  let hasVerifier = 1;
}

def Gpt_CausalConvGradOp : Gpt_RuleOp<"causal_conv_grad", "btc,ck,bt->btc", "tk",
    [Internal, AllElementTypesMatch<["gradient", "weight", "result"]>]> {
  let summary = "The gradient of a causal convolution's input";
  let arguments = (ins Gpt_Floats:$gradient, Gpt_Floats:$weight, Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_Floats:$result);
  let assemblyFormat = Gpt_AlongSequence<"$gradient `,` $weight">.text;
}

def Gpt_CausalConvWeightGradOp : Gpt_RuleOp<"causal_conv_weight_grad", "btc,btc,bt->ck", "tk",
    [Internal, AllTypesMatch<["gradient", "input"]>]> {
  let summary = "The gradient of a causal convolution's weight";
  let arguments = (ins Gpt_Floats:$gradient, Gpt_Floats:$input, Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_F32s:$result);
  let assemblyFormat = Gpt_AlongSequence<"$gradient `,` $input">.text;
}

defvar CarriesState = [Internal, MatmulLike, HasDimensionRule, HasCache,
                       MemoryEffects<[MemRead, MemWrite]>];

def Gpt_CachedCausalConvOp : Gpt_Op<"cached_causal_conv",
    CarriesState # [AllElementTypesMatch<["input", "weight", "result"]>]> {
  let summary = "`gpt.causal_conv` for the tokens from `position` on";
  let description = [{
    The state named `cache` holds the inputs before `position`, and is not read if that is 0. It
    then takes in the first `count` tokens; the others are padding. The batch is one sequence.
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$position, Gpt_Ids:$count,
                       StrAttr:$cache);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_GatedDeltaRuleOp : Gpt_Op<"gated_delta_rule", [Pure, MatmulLike, HasDimensionRule,
    Differentiable, Recurrent, HasF32Operands,
    AllElementTypesMatch<["query", "key", "value", "result"]>]> {
  let summary = "Linear attention, whose state decays, and learns each key's value by the delta rule";
  let description = [{
    Each head has an f32 state S, [key size, value size], which is zero before a sequence, and with
    `documents` before each document. A token does S ← exp(g) S, then S ← S + β k (v - Sᵀk)ᵀ, and
    gives Sᵀq. The op neither normalizes nor scales q and k, and keys longer than 1 can make it
    diverge.

    The query and the key are [batch, sequence, key heads, key size]. The value and the result are
    [batch, sequence, heads, value size]. The number of key heads must divide the number of heads,
    and each key head serves a group of consecutive heads. The log decay g and β are
    [batch, sequence, heads]. They stay f32 in a 16-bit program, as do the elementwise ops that only
    they need.

    `states`, [batch, heads, chunks, key size, value size], is S before each chunk of 64 tokens,
    kept for the backward pass; it takes no gradient.

    ```mlir
    %y, %states = gpt.gated_delta_rule %q, %k, %v, %g, %beta documents %starts
        : (!keys, !keys, !values, !gates, !gates, !ids) -> (!values, tensor<?x4x2x16x32xf32>)
    ```
  }];
  let arguments = (ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value, Gpt_F32s:$logDecay,
                       Gpt_F32s:$beta, Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_Floats:$result, Gpt_F32s:$states);
  let builders = [OpBuilder<(ins "::mlir::Value":$query, "::mlir::Value":$key,
                                 "::mlir::Value":$value, "::mlir::Value":$logDecay,
                                 "::mlir::Value":$beta, "::mlir::Value":$documentStarts)>];
  let assemblyFormat =
      Gpt_AlongSequence<"$query `,` $key `,` $value `,` $logDecay `,` $beta">.text;
}

def Gpt_GatedDeltaRuleGradOp : Gpt_RuleOp<"gated_delta_rule_grad",
    "btkd,btkd,bt(kg)e,bt(kg),bt(kg),b(kg)cde,bt(kg)e,bt->btkd,btkd,bt(kg)e,bt(kg),bt(kg)", "tcde",
    [Internal]> {
  let summary = "The gradients of the gated delta rule's five tensors";
  let arguments = (ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value, Gpt_F32s:$logDecay,
                       Gpt_F32s:$beta, Gpt_F32s:$states, Gpt_Floats:$gradient,
                       Optional<Gpt_Ids>:$documentStarts);
  let results = (outs Gpt_Floats:$queryGradient, Gpt_Floats:$keyGradient, Gpt_Floats:$valueGradient,
                      Gpt_F32s:$logDecayGradient, Gpt_F32s:$betaGradient);
  let assemblyFormat = Gpt_AlongSequence<
      "$query `,` $key `,` $value `,` $logDecay `,` $beta `,` $states `,` $gradient">.text;
}

def Gpt_CachedGatedDeltaRuleOp : Gpt_Op<"cached_gated_delta_rule",
    CarriesState # [HasF32Operands, AllElementTypesMatch<["query", "key", "value", "result"]>]> {
  let summary = "`gpt.gated_delta_rule` for the tokens from `position` on";
  let description = [{ `cache` holds S, and is used as in `gpt.cached_causal_conv`. }];
  let arguments = (ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value, Gpt_F32s:$logDecay,
                       Gpt_F32s:$beta, Gpt_Ids:$position, Gpt_Ids:$count, StrAttr:$cache);
  let results = (outs Gpt_Floats:$result);
}
