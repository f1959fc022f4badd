// The loss, its fused form, and what a graph reports or adds to it.

defvar SoftmaxAttributes = (ins OptionalAttr<Gpt_Count>:$classes,
                                DefaultValuedOptionalAttr<Gpt_Rate, "0.0">:$label_smoothing);

def Gpt_CrossEntropyOp : Gpt_RuleOp<"cross_entropy", "*v,*->,", "",
                                    [Differentiable, Decomposable, DiffersInTraining]> {
  let summary = "The sum of -ln softmax(logits)[target] over the counted targets";
  let description = [{
    A negative target is not counted. The sum is divided later, by the count of the whole global
    batch. With `label_smoothing`, that share of each target is spread evenly over the classes, in
    training only. A second result, if there is one, sums each counted row's squared log-sum-exp:
    the z-loss. Columns from `classes` on are padding and stay out of the softmax, so there must be
    at least that many.

    ```mlir
    %loss, %z = gpt.cross_entropy %logits, %targets {label_smoothing = 0.1}
        : (tensor<?x64x65xf32>, tensor<?x64xi32>) -> (tensor<f32>, tensor<f32>)
    gpt.metric "z_loss" %z weight 1.0e-4 per_target : tensor<f32>
    ```
  }];
  let arguments = !con((ins Gpt_Floats:$logits, Gpt_Ids:$targets), SoftmaxAttributes);
  let results = (outs Gpt_Scalar:$loss, Optional<Gpt_Scalar>:$squares);
  let hasVerifier = 1;
}

def Gpt_CrossEntropyGradOp : Gpt_RuleOp<"cross_entropy_grad", "*v,*,,->*v", "", [Internal, Decomposable]> {
  let summary = "seed × (softmax(logits) - one_hot(target)), and 0 for an uncounted target";
  let description = [{ `squaresSeed` adds the gradient of the z-loss. }];
  let arguments = !con((ins Gpt_Floats:$logits, Gpt_Ids:$targets, Gpt_Scalar:$seed,
                            Optional<Gpt_Scalar>:$squaresSeed), SoftmaxAttributes);
  let results = (outs Gpt_Floats:$result);
}

class Gpt_FusedLossOp<string mnemonic, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [Internal, Pure, MatmulLike, HasDimensionRule, IsolatedFromAbove]> {
  let regions = (region MaxSizedRegion<1>:$transform);
  let assemblyFormat = [{
    operands attr-dict `:` functional-type(operands, results) (`transform` $transform^)?
  }];
  let hasRegionVerifier = 1;
}

def Gpt_LinearCrossEntropyOp : Gpt_FusedLossOp<"linear_cross_entropy", [Differentiable]> {
  let summary =
      "cross_entropy(transform(linear(input, weight)), targets), without the whole logits";
  let description = [{
    The transform, if there is one, maps one logit to another with pointwise ops on scalars. Its
    further arguments are the `extras`, each a scalar or a row as long as the vocabulary. With
    `split`, the weight and those rows are one tensor rank's share of the vocabulary.
  }];
  let arguments = !con((ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$targets,
                            Variadic<Gpt_Floats>:$extras), SoftmaxAttributes, (ins UnitAttr:$split));
  let results = (outs Gpt_Scalar:$loss, Optional<Gpt_Scalar>:$squares);
}

def Gpt_LinearCrossEntropyGradOp : Gpt_FusedLossOp<"linear_cross_entropy_grad", []> {
  let summary = "The gradients of the fused loss's input, weight and extras";
  let description = [{ `rest` holds the extras, and then the z-loss's seed if there is one. }];
  let arguments = !con((ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$targets,
                            Gpt_Scalar:$seed, Variadic<Gpt_Floats>:$rest), SoftmaxAttributes,
                       (ins UnitAttr:$split));
  let results = (outs Gpt_Floats:$inputGradient, Gpt_Floats:$weightGradient,
                      Variadic<Gpt_F32s>:$extraGradients);
  let extraClassDeclaration = [{
    ::mlir::OperandRange getExtras() { return getRest().take_front(getExtraGradients().size()); }
    ::mlir::Value getSquaresSeed() {
      return getRest().size() > getExtraGradients().size() ? getRest().back() : nullptr;
    }
  }];
}

def Gpt_MetricOp : Gpt_Op<"metric"> {
  let summary = "Reports a value in `metrics.jsonl`, and with a `weight` also trains on it";
  let description = [{
    The value is a scalar or a row, summed over the batch's tokens. It is reported divided by the
    step's token count, or with `per_target` by its number of counted targets. Metrics that share a
    name, as in the layers of a `gpt.repeat`, are reported as their mean. A scalar with a `weight`
    is multiplied by it and added to the training objective, but not to the reported `loss`. A value
    that depends only on parameters, such as a weight penalty, counts once for each token, so it is
    reported unchanged.

    ```mlir
    gpt.metric "aux_loss" %sum weight 0.01 : tensor<f32>
    ```
  }];
  let arguments = (ins StrAttr:$name, Gpt_Floats:$value,
                       DefaultValuedOptionalAttr<F64Attr, "0.0">:$weight, UnitAttr:$per_target);
  let assemblyFormat = [{
    $name $value oilist(`weight` $weight | `per_target` $per_target) attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}
