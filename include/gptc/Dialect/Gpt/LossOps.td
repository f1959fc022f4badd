// The loss, its fused form, and what a graph reports or adds to it.

defvar SoftmaxAttributes = (ins OptionalAttr<Gpt_Count>:$classes,
                                DefaultValuedOptionalAttr<Gpt_Rate, "0.0">:$label_smoothing);

def Gpt_CrossEntropyOp : Gpt_Op<"cross_entropy", [Pure, HasDimensionRule, KeepsF32, Differentiable,
                                                  Decomposable, DiffersInTraining]> {
  let summary = "The sum of -ln softmax(logits)[target] over the counted targets";
  let description = [{
    A negative target is not counted. The sum is divided later, by the count of the whole global
    batch. With `label_smoothing`, that share of each target is spread evenly over the classes, in
    training only. A second result, if there is one, sums each counted row's squared log-sum-exp:
    the z-loss. Columns from `classes` on are padding and stay out of the softmax, so there must be
    at least that many.

    If the first result has the targets' shape, it is not summed. It then holds each target's loss,
    which is minus its log-probability, and 0 for a target that is not counted.

    ```mlir
    %loss, %z = gpt.cross_entropy %logits, %targets {label_smoothing = 0.1}
        : (tensor<?x64x65xf32>, tensor<?x64xi32>) -> (tensor<f32>, tensor<f32>)
    gpt.metric "z_loss" %z weight 1.0e-4 per_target : tensor<f32>
    ```
  }];
  let arguments = !con((ins Gpt_Floats:$logits, Gpt_Ids:$targets), SoftmaxAttributes);
  let results = (outs Gpt_F32s:$loss, Optional<Gpt_Scalar>:$squares);
  let hasVerifier = 1;
}

def Gpt_KlDivergenceOp : Gpt_RuleOp<"kl_divergence", "*v,*w,*->", "vw", [Decomposable]> {
  let summary = "The sum of KL(softmax(teacher / t) ‖ softmax(logits / t)) over the counted targets";
  let description = [{
    t is the `temperature`. The targets only say which rows count, and the teacher gets no gradient.
    Columns from `classes` on are padding.

    ```mlir
    %kl = gpt.kl_divergence %logits, %teacher, %targets {temperature = 2.0}
        : (!logits, !logits, !ids) -> tensor<f32>
    ```
  }];
  let arguments = (ins Gpt_Floats:$logits, Gpt_Floats:$teacher, Gpt_Ids:$targets,
                       Gpt_Positive:$temperature, OptionalAttr<Gpt_Count>:$classes);
  let results = (outs Gpt_Scalar:$result);
  let hasVerifier = 1;
}

def Gpt_CrossEntropyGradOp : Gpt_Op<"cross_entropy_grad",
                                    [Internal, Pure, HasDimensionRule, Decomposable]> {
  let summary = "seed × (softmax(logits) - one_hot(target)), and 0 for an uncounted target";
  let description = [{
    The seed is a scalar, or has the targets' shape. `squaresSeed` adds the gradient of the z-loss.
  }];
  let arguments = !con((ins Gpt_Floats:$logits, Gpt_Ids:$targets, Gpt_F32s:$seed,
                            Optional<Gpt_Scalar>:$squaresSeed), SoftmaxAttributes);
  let results = (outs Gpt_Floats:$result);
}

defvar FusedLossAttributes = !con(SoftmaxAttributes,
                                  (ins UnitAttr:$split, OptionalAttr<Gpt_Positive>:$temperature));

class Gpt_FusedLossOp<string mnemonic, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [Internal, Pure, MatmulLike, HasDimensionRule, IsolatedFromAbove]> {
  let regions = (region MaxSizedRegion<1>:$transform, MaxSizedRegion<1>:$teacherTransform);
  let assemblyFormat = [{
    operands attr-dict `:` functional-type(operands, results) (`transform` $transform^)?
    (`teacher` $teacherTransform^)?
  }];
  let hasRegionVerifier = 1;
  code teacherAccessor = [{
    /// The teacher's input and weight, or nothing.
    ::mlir::OperandRange getTeacher() {
      return getRest().slice(getExtras().size(), getTemperatureAttr() ? 2 : 0);
    }
  }];
}

def Gpt_LinearCrossEntropyOp : Gpt_FusedLossOp<"linear_cross_entropy", [Differentiable, KeepsF32]> {
  let summary =
      "cross_entropy(transform(linear(input, weight)), targets), without the whole logits";
  let description = [{
    The transform, if there is one, maps one logit to another with pointwise ops on scalars. Its
    further arguments are the extras, which `rest` starts with: each a scalar or a row as long as
    the vocabulary. With `split`, the weight and those rows are one tensor rank's share of the
    vocabulary.

    The `second` result is the z-loss. With a `temperature`, it is instead the `gpt.kl_divergence`
    from a teacher, whose input and weight end `rest`, and whose transform takes no extras.
  }];
  let arguments = !con((ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$targets,
                            Variadic<Gpt_Floats>:$rest), FusedLossAttributes);
  let results = (outs Gpt_F32s:$loss, Optional<Gpt_Scalar>:$second);
  let extraClassDeclaration = teacherAccessor # [{
    ::mlir::OperandRange getExtras() { return getRest().drop_back(getTemperatureAttr() ? 2 : 0); }
  }];
}

def Gpt_LinearCrossEntropyGradOp : Gpt_FusedLossOp<"linear_cross_entropy_grad", []> {
  let summary = "The gradients of the fused loss's input, weight and extras";
  let description = [{ `rest` is the loss's, and then the second result's seed if there is one. }];
  let arguments = !con((ins Gpt_Floats:$input, Gpt_Floats:$weight, Gpt_Ids:$targets,
                            Gpt_F32s:$seed, Variadic<Gpt_Floats>:$rest), FusedLossAttributes);
  let results = (outs Gpt_Floats:$inputGradient, Gpt_Floats:$weightGradient,
                      Variadic<Gpt_F32s>:$extraGradients);
  let extraClassDeclaration = teacherAccessor # [{
    ::mlir::OperandRange getExtras() { return getRest().take_front(getExtraGradients().size()); }
    ::mlir::Value getSecondSeed() {
      return getRest().size() > getExtras().size() + getTeacher().size() ? getRest().back() : nullptr;
    }
  }];
}

def Gpt_OutputOp : Gpt_Op<"output", [Internal]> {
  let summary = "Has `eval` leave a value in an output state, for the host";
  let arguments = (ins StrAttr:$state, Gpt_F32s:$value);
  let assemblyFormat = "$state $value attr-dict `:` type($value)";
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
