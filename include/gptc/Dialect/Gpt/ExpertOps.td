// Mixture-of-experts ops. Each token chooses some experts, and each choice becomes a *row*. Rows
// are sorted by expert in one [batch, sequence, choices, width] tensor, so memory use does not
// depend on the routing.

def Gpt_RouterOp : Gpt_RuleOp<"router", "*k,ek,e->*e", "",
                              [MatmulLike, KeepsF32, Differentiable, Decomposable]> {
  let summary = "Each expert's score: input · weightᵀ + bias, which stays f32 in any precision";
  let description = [{
    ```mlir
    %scores = gpt.router %x, %w : (tensor<?x64x128xf32>, tensor<8x128xf32>) -> tensor<?x64x8xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$weight, Optional<Gpt_Floats>:$bias);
  let results = (outs Gpt_F32s:$scores);
}

def Gpt_TopKOp : Gpt_RuleOp<"top_k", "*e->*c,*c", "ec", [KeepsF32, Differentiable, Decomposable]> {
  let summary = "The columns of each row's highest scores, and their softmax weights";
  let description = [{
    The results' width is k, which is at most 64 and at most the scores' width. Choices are in
    descending order of score, and ties go to the lowest column. The softmax is over the chosen
    scores, or over all scores with `softmax_first`.

    ```mlir
    %gates, %choices = gpt.top_k %scores
        : (tensor<?x64x8xf32>) -> (tensor<?x64x2xf32>, tensor<?x64x2xi32>)
    ```
  }];
  let arguments = (ins Gpt_Floats:$scores, UnitAttr:$softmax_first);
  let results = (outs Gpt_F32s:$gates, Gpt_Ids:$choices);
  let hasVerifier = 1;
}

def Gpt_TopKGradOp : Gpt_RuleOp<"top_k_grad", "*e,*c,*c,*c->*e", "ec", [Internal, Decomposable]> {
  let summary = "The gradient of the scores, from that of the gates";
  let arguments = (ins Gpt_Floats:$scores, Gpt_F32s:$gates, Gpt_Ids:$choices, Gpt_F32s:$gradient,
                       UnitAttr:$softmax_first);
  let results = (outs Gpt_F32s:$result);
}

def Gpt_SigmoidTopKOp : Gpt_RuleOp<"sigmoid_top_k", "*e,e->*c,*c", "ec",
                                   [KeepsF32, Differentiable, Decomposable]> {
  let summary = "`gpt.top_k` by sigmoid(scores) + bias, among each row's best groups of columns";
  let description = [{
    The columns form `groups` equal ranges, which are ranked by the sum of their best two values.
    The choices come from the best `kept_groups`, by default all. The bias only steers the choice,
    so it has no gradient. A gate is `scale` × sigmoid(score). With `normalize`, it is also divided
    by the sum of the chosen sigmoids plus 1e-20.

    ```mlir
    %gates, %choices = gpt.sigmoid_top_k %scores, %bias
        {groups = 4, kept_groups = 2, normalize, scale = 2.5}
        : (tensor<?x64x16xf32>, tensor<16xf32>) -> (tensor<?x64x3xf32>, tensor<?x64x3xi32>)
    ```
  }];
  let arguments = (ins Gpt_Floats:$scores, Optional<Gpt_Floats>:$bias,
                       DefaultValuedAttr<Gpt_Count, "1">:$groups,
                       OptionalAttr<Gpt_Count>:$kept_groups, UnitAttr:$normalize,
                       DefaultValuedAttr<Gpt_Positive, "1.0">:$scale);
  let results = (outs Gpt_F32s:$gates, Gpt_Ids:$choices);
  let hasVerifier = 1;
}

def Gpt_SigmoidTopKGradOp : Gpt_RuleOp<"sigmoid_top_k_grad", "*e,*c,*c,*c->*e", "ec",
                                       [Internal, Decomposable]> {
  let summary = "The gradient of the scores, from that of the gates";
  let arguments = (ins Gpt_Floats:$scores, Gpt_F32s:$gates, Gpt_Ids:$choices, Gpt_F32s:$gradient,
                       UnitAttr:$normalize, Gpt_Positive:$scale);
  let results = (outs Gpt_F32s:$result);
}

def Gpt_SortChoicesOp : Gpt_RuleOp<"sort_choices", "btc->btc3,e", "btce", []> {
  let summary = "Gives each choice a row, sorted by expert, and counts each expert's rows";
  let description = [{
    `order` maps between choices and rows; see `RowOrder`. There are at most 1,024 experts. With
    `drops_last`, the last expert stands for those of other ranks: its rows hold nothing, and its
    choices add nothing to a token.

    ```mlir
    %order, %counts = gpt.sort_choices %choices
        : (tensor<?x64x2xi32>) -> (tensor<?x64x2x3xi32>, tensor<8xi32>)
    ```
  }];
  let arguments = (ins Gpt_Ids:$choices, UnitAttr:$drops_last);
  let results = (outs Gpt_Ids:$order, Gpt_Ids:$counts);
  let hasVerifier = 1;
}

def Gpt_DispatchOp : Gpt_RuleOp<"dispatch", "btd,btc3,btc->btcd", "btc",
                                [Differentiable, Decomposable, Recomputable]> {
  let summary = "Copies each token to the rows of its choices, times their gates if there are any";
  let description = [{
    ```mlir
    %rows = gpt.dispatch %x, %order
        : (tensor<?x64x128xf32>, tensor<?x64x2x3xi32>) -> tensor<?x64x2x128xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$tokens, Gpt_Ids:$order, Optional<Gpt_Floats>:$gates);
  let results = (outs Gpt_Floats:$rows);
  let hasVerifier = 1;
}

def Gpt_GroupedLinearOp : Gpt_Op<"grouped_linear",
    [Pure, MatmulLike, HasDimensionRule, Differentiable, Decomposable]> {
  let summary = "`gpt.linear` on each expert's rows, with that expert's weight and bias";
  let description = [{
    The experts' matrices are stacked in `weight`, and their biases in `bias`.

    ```mlir
    %h = gpt.grouped_linear %rows, %w, %counts
        : (tensor<?x64x2x128xf32>, tensor<4096x128xf32>, tensor<8xi32>) -> tensor<?x64x2x512xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$counts,
                       Optional<Gpt_Floats>:$bias);
  let results = (outs Gpt_Floats:$result);
  let hasVerifier = 1;
}

def Gpt_CombineOp : Gpt_RuleOp<"combine", "btcd,btc3,btc->btd", "btc",
                               [LinearInFirst, Differentiable, Decomposable]> {
  let summary = "Sums each token's rows in the order of its choices, times their gates if any";
  let description = [{
    ```mlir
    %y = gpt.combine %rows, %order, %gates
        : (tensor<?x64x2x128xf32>, tensor<?x64x2x3xi32>, tensor<?x64x2xf32>) -> tensor<?x64x128xf32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$rows, Gpt_Ids:$order, Optional<Gpt_Floats>:$gates);
  let results = (outs Gpt_Floats:$tokens);
  let hasVerifier = 1;
}

def Gpt_GatesGradOp : Gpt_RuleOp<"gates_grad", "btcd,btd,btc3->btc", "btc",
                                 [Internal, LinearInFirst, Decomposable]> {
  let summary = "For each choice, the dot product of its row and its token";
  let arguments = (ins Gpt_Floats:$rows, Gpt_Floats:$tokens, Gpt_Ids:$order);
  let results = (outs Gpt_F32s:$result);
}

def Gpt_TallyOp : Gpt_RuleOp<"tally", "*c->*e", "ce", [Decomposable]> {
  let summary = "Counts how often each column appears among a row's choices";
  let description = [{
    ```mlir
    %chosen = gpt.tally %choices : (tensor<?x64x2xi32>) -> tensor<?x64x8xf32>
    ```
  }];
  let arguments = (ins Gpt_Ids:$choices);
  let results = (outs Gpt_F32s:$result);
}

def Gpt_BalanceLossOp : Gpt_RuleOp<"balance_loss", "bte,bte->", "bte", [Decomposable]> {
  let summary = "experts × Σ probabilities × the mean of `chosen`, summed over the tokens";
  let description = [{
    The mean is over the micro-batch's tokens, so the result depends on the micro-batch size. With
    `per_sequence`, it is over each sequence's tokens.

    ```mlir
    %sum = gpt.balance_loss %probabilities, %chosen {per_sequence}
        : (tensor<?x64x8xf32>, tensor<?x64x8xf32>) -> tensor<f32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$probabilities, Gpt_Floats:$chosen, UnitAttr:$per_sequence);
  let results = (outs Gpt_Scalar:$result);
}

def Gpt_BalanceBiasOp : Gpt_Op<"balance_bias", [AllShapesMatch<["bias", "counts"]>]> {
  let summary = "After each training step, moves a bias by rate × sign(mean load - load)";
  let description = [{
    An expert's load is the sum of its `counts` over the step's micro-batches and data ranks. `bias`
    must come straight from a `gpt.read` of a `buffer`. It does not move if it is frozen, or in a
    step that is skipped.

    ```mlir
    gpt.balance_bias %bias, %counts rate 0.001 : tensor<16xf32>, tensor<16xi32>
    ```
  }];
  let arguments = (ins Gpt_F32s:$bias, Gpt_Ids:$counts, Gpt_Positive:$rate);
  let assemblyFormat = "$bias `,` $counts `rate` $rate attr-dict `:` type($bias) `,` type($counts)";
  let extraClassDeclaration = [{
    /// The state that `bias` is read from, or null.
    StateOp getBuffer();
  }];
  let hasVerifier = 1;
}

def Gpt_GroupedMatmulOp : Gpt_Op<"grouped_matmul", [Internal, Pure, MatmulLike, Accumulating, HasDimensionRule,
                                                    AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "A matrix product for each expert; see `GroupedMatmulShape`";
  let arguments = (ins Gpt_GroupedForm:$form, Gpt_Floats:$lhs, Gpt_Floats:$rhs, Gpt_Ids:$counts,
                       Optional<Gpt_Floats>:$bias);
  let results = (outs Gpt_Floats:$result);
  let assemblyFormat = "$form operands attr-dict `:` functional-type(operands, results)";
}

def Gpt_GroupedSumOp : Gpt_RuleOp<"grouped_sum", "btcn,e->(en)", "btce", [Internal, Accumulating]> {
  let summary = "The sum of each expert's rows";
  let arguments = (ins Gpt_Floats:$rows, Gpt_Ids:$counts);
  let results = (outs Gpt_F32s:$result);
}
