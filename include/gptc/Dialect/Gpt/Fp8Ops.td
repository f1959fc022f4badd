// Matrices of 8-bit floats. A stored value times its tensor's scale is the value that it stands for.

def Gpt_Fp8s : RankedTensorOf<[F8E4M3FN, F8E5M2]>;

def Gpt_QuantizeOp : Gpt_Op<"quantize", [Internal, Pure, AllShapesMatch<["input", "result"]>,
                                         AllElementTypesMatch<["result", "transposed"]>]> {
  let summary = "input / scale in FP8, both as it is and as a transposed matrix";
  let description = [{
    `largest` is at least every element's magnitude. The scale is the smallest power of two, from
    2⁻⁶³ on, that brings it within the type's range. A result that is not used is not made.
  }];
  let arguments = (ins RankedTensorOf<[BF16]>:$input, Gpt_Scalar:$largest);
  let results = (outs Gpt_Fp8s:$result, Gpt_Fp8s:$transposed, Gpt_Scalar:$scale);
  let hasVerifier = 1;
}

def Gpt_TransposeOp : Gpt_Op<"transpose", [Internal, Pure, SameOperandsAndResultElementType]> {
  let summary = "The transpose of an FP8 matrix";
  let arguments = (ins Gpt_Fp8s:$input);
  let results = (outs Gpt_Fp8s:$result);
  let hasVerifier = 1;
}

def Gpt_ScaledMatmulOp : Gpt_Op<"scaled_matmul", [Internal, Pure, MatmulLike, Accumulating]> {
  let summary = "(lhs × lhsScale) · (rhs × rhsScale)ᵀ + bias, with the bias as in `gpt.matmul`";
  let arguments = (ins Gpt_Fp8s:$lhs, RankedTensorOf<[F8E4M3FN]>:$rhs, Gpt_Scalar:$lhsScale,
                       Gpt_Scalar:$rhsScale, Optional<RankedTensorOf<[BF16]>>:$bias);
  let results = (outs RankedTensorOf<[BF16, F32]>:$result);
  let hasVerifier = 1;
}
