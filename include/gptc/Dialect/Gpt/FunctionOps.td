// Everyday functions, each a formula over the primitives.

class Gpt_FunctionOp<string mnemonic, string formula, list<Trait> traits = []>
    : Gpt_RuleOp<mnemonic, "*->*", "", traits # [Pointwise, Recomputable, Decomposable]> {
  let summary = formula;
  let arguments = (ins Gpt_Floats:$input);
  let results = (outs Gpt_Floats:$result);
}

def Gpt_AbsOp : Gpt_FunctionOp<"abs", "x without its sign">;
def Gpt_SquareOp : Gpt_FunctionOp<"square", "x²">;
def Gpt_RsqrtOp : Gpt_FunctionOp<"rsqrt", "1 / sqrt(x)", [SingularAtZero]>;
def Gpt_ReluOp : Gpt_FunctionOp<"relu", "max(x, 0)">;
def Gpt_SigmoidOp : Gpt_FunctionOp<"sigmoid", "1 / (1 + exp(-x))", [Differentiable]>;
def Gpt_SiluOp : Gpt_FunctionOp<"silu", "x × sigmoid(x)">;
def Gpt_SoftplusOp : Gpt_FunctionOp<"softplus", "ln(1 + exp(x))", [Differentiable]>;
def Gpt_DetachOp : Gpt_FunctionOp<"detach", "x, through which no gradient flows", [Differentiable]>;

class Gpt_ChoiceOp<string mnemonic, string formula>
    : Gpt_BroadcastingOp<mnemonic, formula, [Recomputable, Decomposable]> {
  let description = "If the operands are equal, lhs gets the gradient.";
  let arguments = (ins Gpt_Floats:$lhs, Gpt_Floats:$rhs);
}

def Gpt_MaxOp : Gpt_ChoiceOp<"max", "The larger of lhs and rhs">;
def Gpt_MinOp : Gpt_ChoiceOp<"min", "The smaller of lhs and rhs">;

def Gpt_SoftmaxOp : Gpt_RuleOp<"softmax", "*c->*c", "c",
                               [Recomputable, Differentiable, Decomposable]> {
  let summary = "exp(x) / Σ exp(x), for each row";
  let arguments = (ins Gpt_Floats:$input);
  let results = (outs Gpt_Floats:$result);
}
