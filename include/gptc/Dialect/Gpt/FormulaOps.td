// Formulas over scalars, which the compiler applies to every pair or to every weight.

class Gpt_FormulaOp<string mnemonic>
    : Gpt_Op<mnemonic, [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, SingleBlock]> {
  let regions = (region SizedRegion<1>:$formula);
  let hasRegionVerifier = 1;
}

def Gpt_ObjectiveOp : Gpt_FormulaOp<"objective"> {
  let summary = "The loss of one preference pair, for `objective.graph`";
  let description = [{
    The block takes one f32 scalar for each of the `inputs`. With pointwise ops, it yields the
    pair's loss and then each of the `metrics`. All are reported as means over the step's pairs.

    ```mlir
    gpt.objective inputs ["chosen", "rejected"] metrics [] {
    ^pair(%chosen: tensor<f32>, %rejected: tensor<f32>):
      %loss = gpt.sub %rejected, %chosen : (tensor<f32>, tensor<f32>) -> tensor<f32>
      gpt.yield %loss : tensor<f32>
    }
    ```
  }];
  let arguments = (ins StrArrayAttr:$inputs, StrArrayAttr:$metrics);
  let assemblyFormat = "`inputs` $inputs `metrics` $metrics $formula attr-dict";
}

def Gpt_OptimizerOp : Gpt_FormulaOp<"optimizer"> {
  let summary = "The update of one weight, for `optimizer.graph`";
  let description = [{
    The block takes f32 scalars: the weight, its clipped gradient, each of its `slots`, and each of
    the `inputs`. With pointwise ops, it yields the next weight and then each next slot. Slots start
    at 0, and checkpoints store them by name. `kernel` names the kernels, and gptc sets it.

    ```mlir
    gpt.optimizer slots [] inputs ["lr"] {
    ^weight(%w: tensor<f32>, %g: tensor<f32>, %lr: tensor<f32>):
      %step = gpt.mul %g, %lr : (tensor<f32>, tensor<f32>) -> tensor<f32>
      %next = gpt.sub %w, %step : (tensor<f32>, tensor<f32>) -> tensor<f32>
      gpt.yield %next : tensor<f32>
    }
    ```
  }];
  let arguments = (ins StrArrayAttr:$slots, StrArrayAttr:$inputs,
                       DefaultValuedOptionalStrAttr<StrAttr, "optimizer">:$kernel);
  let assemblyFormat = "`slots` $slots `inputs` $inputs $formula attr-dict";
}
