// Frozen matrices in 4 bits.

def Gpt_DequantizeOp : Gpt_Op<"dequantize", [Internal, Pure]> {
  let summary = "The weights that packed rows stand for, from column `first` on; see `Nf4Row`";
  let description = [{
    Each row holds `packs` columns.

    ```mlir
    %w = gpt.dequantize nf4 %rows {packs = 128, first = 0}
        : (tensor<512x20xi32>) -> tensor<512x128xf32>
    ```
  }];
  let arguments = (ins Gpt_Quantization:$quantization, 2DTensorOf<[I32]>:$rows, Gpt_Count:$packs,
                       Gpt_Index:$first);
  let results = (outs 2DTensorOf<[F32, BF16, F16]>:$result);
  let assemblyFormat = "$quantization $rows attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}
