// Ops that give a graph its structure.

def Gpt_RepeatOp : Gpt_Op<"repeat", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "A block written once and applied `count` times";
  let description = [{
    Each iteration takes what the previous one yielded, and reads its own copy of a layered state.
    The operands, block arguments, yielded values and results all have the same types.

    ```mlir
    %y = gpt.repeat 4 (%x : tensor<?x64x128xf32>) -> tensor<?x64x128xf32> {
    ^bb0(%h: tensor<?x64x128xf32>):
      gpt.yield %h : tensor<?x64x128xf32>
    }
    ```

    For layers of several kinds, write a body for each kind. `pattern` gives each iteration's body,
    and starts again when it runs out. A layered state then has copies only in the layers whose
    body reads it, though its `layers` is still `count`.

    ```mlir
    %y = gpt.repeat 26 pattern [0, 0, 1] (%x : !stream) -> !stream {
    ^bb0(%h: !stream):
      gpt.yield %h : !stream
    }, {
    ^bb0(%h: !stream):
      gpt.yield %h : !stream
    }
    ```
  }];
  let arguments = (ins Gpt_Count:$count, Variadic<Gpt_Tensor>:$inputs,
                       OptionalAttr<DenseI64ArrayAttr>:$pattern);
  let results = (outs Variadic<Gpt_Tensor>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let assemblyFormat = [{
    $count (`pattern` $pattern^)? `(` $inputs `:` type($inputs) `)` `->` type($results) $bodies
    attr-dict
  }];
  let extraClassDeclaration = [{
    /// For each iteration, the index of its body.
    ::llvm::SmallVector<int64_t> getKinds();
  }];
  let hasRegionVerifier = 1;
}

def Gpt_FusionOp : Gpt_Op<"fusion", [Internal, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Primitives that become one kernel";
  let description = [{
    Every op in the region has the rows of `domain`, and either its columns or a single column.

    ```mlir
    %y = gpt.fusion [8, 128] -> tensor<8x128xf32> {
      %0 = gpt.exp %x : (tensor<8x128xf32>) -> tensor<8x128xf32>
      gpt.yield %0 : tensor<8x128xf32>
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<DenseI64ArrayAttr, [DenseArrayMinCt<1>]>:$domain);
  let results = (outs Variadic<Gpt_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$domain (`->` type($results)^)? $region attr-dict";
  let hasRegionVerifier = 1;
}

def Gpt_YieldOp : Gpt_Op<"yield", [Pure, Terminator,
    ParentOneOf<["RepeatOp", "FusionOp", "LinearCrossEntropyOp", "LinearCrossEntropyGradOp",
                 "ObjectiveOp", "OptimizerOp"]>]> {
  let summary = "Ends a region with its values";
  let arguments = (ins Variadic<Gpt_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Gpt_BackwardOp : Gpt_Op<"backward", [Internal]> {
  let summary = "Asks autodiff to add seed × d(loss)/d(parameter) to every parameter's gradient";
  let description = [{ The requests of one block share one backward pass, at the last of them. }];
  let arguments = (ins Gpt_Scalar:$loss, Gpt_Scalar:$seed);
  let assemblyFormat = "$loss `,` $seed attr-dict `:` type($loss) `,` type($seed)";
}

def Gpt_ReshapeOp : Gpt_Op<"reshape", [Pure, View, Differentiable,
                                       SameOperandsAndResultElementType]> {
  let summary = "The same elements, in row-major order, under another shape";
  let arguments = (ins Gpt_Tensor:$input);
  let results = (outs Gpt_Tensor:$result);
  let hasVerifier = 1;
}

def Gpt_SplitOp : Gpt_Op<"split", [Pure, View, Differentiable, HasLocalForm,
                                   SameOperandsAndResultElementType]> {
  let summary = "Cuts a tensor into consecutive pieces along a static dimension";
  let description = [{
    ```mlir
    %gate, %up = gpt.split %h {dimension = 2}
        : (tensor<?x64x512xf32>) -> (tensor<?x64x256xf32>, tensor<?x64x256xf32>)
    ```
  }];
  let arguments = (ins Gpt_Stored:$input, Gpt_Index:$dimension);
  let results = (outs Variadic<Gpt_Stored>:$pieces);
  let hasVerifier = 1;
}

def Gpt_SliceOp : Gpt_Op<"slice", [Pure, View, Decomposable, SameOperandsAndResultElementType]> {
  let summary = "A range of a static dimension, from `start` on, with the result's length";
  let description = [{
    For several pieces of one tensor, `gpt.split` makes a cheaper gradient.

    ```mlir
    %y = gpt.slice %x {dimension = 2, start = 96} : (tensor<?x64x128xf32>) -> tensor<?x64x32xf32>
    ```
  }];
  let arguments = (ins Gpt_Tensor:$input, Gpt_Index:$dimension, Gpt_Index:$start);
  let results = (outs Gpt_Tensor:$result);
  let hasVerifier = 1;
}

def Gpt_ConcatOp : Gpt_Op<"concat", [Pure, View, Differentiable, HasLocalForm,
                                     SameOperandsAndResultElementType]> {
  let summary = "Joins pieces along a static dimension";
  let arguments = (ins Variadic<Gpt_Tensor>:$pieces, Gpt_Index:$dimension);
  let results = (outs Gpt_Tensor:$result);
  let hasVerifier = 1;
}
