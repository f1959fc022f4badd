// Attention, its gradient, and its form over a key-value cache.

// What `gpt.attention` and its gradient share.
class Gpt_SequenceAttentionOp<string mnemonic, string tensors, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [Pure, HasDimensionRule, HasLimitedLocalForm,
                                 AttrSizedOperandSegments]> {
  dag options = (ins Optional<Gpt_RandomKey>:$randomKey, Optional<Gpt_Ids>:$documentStarts,
                     Optional<Gpt_Floats>:$sinks, Gpt_Positive:$scale,
                     DefaultValuedOptionalAttr<Gpt_Rate, "0.0">:$dropout,
                     DefaultValuedOptionalAttr<Gpt_Index, "0">:$site,
                     OptionalAttr<Gpt_Count>:$head_parts,
                     OptionalAttr<Gpt_Count>:$window, OptionalAttr<Gpt_Positive>:$softcap);
  let assemblyFormat = tensors # [{
    (`,` $randomKey^)? (`documents` $documentStarts^)? (`sinks` $sinks^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The window, or 0 if there is none or it holds the whole sequence.
    int64_t getEffectiveWindow() {
      const auto window = static_cast<int64_t>(getWindow().value_or(0));
      return window < getQuery().getType().getDimSize(1) ? window : 0;
    }
  }];
  let hasVerifier = 1;
}

def Gpt_AttentionOp : Gpt_SequenceAttentionOp<"attention", "$query `,` $key `,` $value",
    [MatmulLike, Differentiable, DiffersInTraining,
     AllElementTypesMatch<["query", "key", "value", "result"]>]> {
  let summary = "softmax(scale × query · keyᵀ, causally masked) · value";
  let description = [{
    Tensors are [batch, sequence, heads, head size]. The number of key heads must divide the number
    of query heads, and each key head serves a group of consecutive query heads. The values' heads
    may be narrower than the keys', and the result's are as wide as the values'. `statistics`,
    [batch, heads, sequence], is each row's log-sum-exp, kept for the backward pass; it takes no
    gradient. `dropout` applies to the probabilities, as `gpt.dropout` would. With `head_parts`, the
    heads are one of that many parts, and the random key's last word says which.

    - `documents` takes the batch input `document_starts`. A query then sees only the keys of its
      own document.
    - With a `window` of W, query i sees only the keys i - W < j <= i.
    - A `softcap` of c turns each scaled score z into c tanh(z / c), before the mask.
    - `sinks`, [heads], gives each query head one more score, which is neither scaled nor capped.
      It joins the softmax and its log-sum-exp, but has no value. A parameter with the role
      `column` is split among the tensor ranks as the heads are.

    ```mlir
    %y, %statistics = gpt.attention %q, %k, %v documents %starts sinks %sinks
        {scale = 0.25, window = 16, softcap = 50.0}
        : (!heads, !heads, !heads, !ids, tensor<6xf32>) -> (!heads, tensor<?x6x64xf32>)
    ```
  }];
  let arguments = !con((ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value), options);
  let results = (outs Gpt_Floats:$result, RankedTensorOf<[F32]>:$statistics);
}

def Gpt_AttentionGradOp : Gpt_SequenceAttentionOp<"attention_grad",
    "$query `,` $key `,` $value `,` $output `,` $statistics `,` $gradient", [Internal]> {
  let summary = "The gradients of attention's query, key and value";
  let description = [{
    The statistics already count the sinks, so `sinks` is given only if they need a gradient. There
    is then a fourth result, [batch, sequence, heads], with each query's term of that gradient.
  }];
  let arguments = !con((ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value,
                            Gpt_Floats:$output, RankedTensorOf<[F32]>:$statistics,
                            Gpt_Floats:$gradient), options);
  let results = (outs Gpt_Floats:$queryGradient, Gpt_Floats:$keyGradient,
                      Gpt_Floats:$valueGradient, Optional<Gpt_F32s>:$sinkGradients);
}

def Gpt_CachedAttentionOp : Gpt_Op<"cached_attention", [Internal, MatmulLike, HasDimensionRule,
    HasCache, MemoryEffects<[MemRead, MemWrite]>,
    AllElementTypesMatch<["query", "key", "value", "result"]>]> {
  let summary = "`gpt.attention` for the tokens from `position` on, with a key-value cache";
  let description = [{
    Stores the keys and values in the state named `cache`, which holds `capacity` positions. Each
    query then attends to the cache up to its own position. The batch is one sequence. With a
    `window`, the cache may be a ring that is shorter than the sequence.
    `gpt-declare-caches` declares the state once its type is known.
  }];
  let arguments = (ins Gpt_Floats:$query, Gpt_Floats:$key, Gpt_Floats:$value, Gpt_Ids:$position,
                       Optional<Gpt_Floats>:$sinks, StrAttr:$cache, Gpt_Count:$capacity,
                       Gpt_Positive:$scale, OptionalAttr<Gpt_Count>:$window,
                       OptionalAttr<Gpt_Positive>:$softcap);
  let results = (outs Gpt_Floats:$result);
}
