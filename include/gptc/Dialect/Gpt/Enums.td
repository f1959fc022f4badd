// Enumerations. The exec dialect shares those of collectives; see support/contract/Mesh.h.
#ifndef GPTC_GPT_ENUMS
#define GPTC_GPT_ENUMS

include "mlir/IR/EnumAttr.td"

// `cases` are the C++ names, and `words` are their spellings in the IR, in the same order.
class Gpt_Enum<string name, string summary, list<string> cases, list<string> words>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, words[i]>)> {
  let cppNamespace = "::gptc::gpt";
}

def Gpt_Kind : Gpt_Enum<"Kind", "what a state holds",
    ["Parameter", "Gradient", "Slot", "Input", "Output", "Counter", "Copy", "Cache"],
    ["parameter", "gradient", "slot", "input", "output", "counter", "copy", "cache"]>;
def Gpt_Role : Gpt_Enum<"Role", "how a parameter may be sharded",
    ["Replicated", "Column", "Row", "Vocabulary"], ["replicated", "column", "row", "vocabulary"]>;
def Gpt_Quantization : Gpt_Enum<"Quantization", "how a frozen matrix is stored",
    ["Nf4", "DoubleNf4"], ["nf4", "double_nf4"]>;
def Gpt_Phase : Gpt_Enum<"Phase", "a part of the step",
    ["Init", "Forward", "Loss", "Backward", "Update"],
    ["init", "forward", "loss", "backward", "update"]>;
def Gpt_Reduction : Gpt_Enum<"Reduction", "a way to reduce a row",
    ["Sum", "LogSumExp", "Max", "Mean"], ["sum", "log_sum_exp", "max", "mean"]>;

// In the order of `GroupedMatmulShape::Form`.
def Gpt_GroupedForm : Gpt_Enum<"GroupedForm", "one of a grouped projection's three products",
    ["Forward", "InputGradient", "WeightGradient"],
    ["forward", "input_gradient", "weight_gradient"]>;
def Gpt_Comparison : Gpt_Enum<"Comparison", "a comparison",
    ["Less", "LessEqual", "Equal"], ["lt", "le", "eq"]>;
// `Axes` itself, written as `all` or as names such as `data + tensor`.
def Gpt_Axes : Attr<And<[I32Attr.predicate, CPred<[{
    ::gptc::contains(::gptc::Axes::All,
                     static_cast<::gptc::Axes>(::llvm::cast<::mlir::IntegerAttr>($_self).getInt()))
  }]>]>, "a set of the mesh's axes"> {
  let storageType = "::mlir::IntegerAttr";
  let returnType = "::gptc::Axes";
  let convertFromStorage = "static_cast<::gptc::Axes>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}
def Gpt_CollectiveKind : Gpt_Enum<"CollectiveKind", "a collective",
    ["AllReduce", "ReduceScatter", "AllGather", "Slice", "AllMax", "AllToAll", "Swap"],
    ["all_reduce", "reduce_scatter", "all_gather", "slice", "all_max", "all_to_all", "swap"]>;
// In the order of `gptc::TaskKind`.
def Gpt_TaskKind : Gpt_Enum<"Task", "a part of a pipeline stage's work",
    ["Forward", "Backward", "Weights", "Update"], ["forward", "backward", "weights", "update"]>;

#endif
