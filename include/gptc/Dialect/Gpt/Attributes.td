// Attributes of the gpt dialect.
#ifndef GPTC_GPT_ATTRIBUTES
#define GPTC_GPT_ATTRIBUTES

include "gptc/Dialect/Gpt/Base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

// `cases` are the C++ names; each is spelled in the IR as the same position of `words`.
class Gpt_Enum<string name, string summary, list<string> cases, list<string> words>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, words[i]>)> {
  let cppNamespace = "::gptc::gpt";
}

def Gpt_Kind : Gpt_Enum<"Kind", "what a state holds",
    ["Parameter", "Gradient", "FirstMoment", "SecondMoment", "Input", "Output", "Counter", "Copy"],
    ["parameter", "gradient", "first_moment", "second_moment", "input", "output", "counter", "copy"]>;
def Gpt_Role : Gpt_Enum<"Role", "how a parameter may be sharded",
    ["Replicated", "Column", "Row", "Vocabulary"], ["replicated", "column", "row", "vocabulary"]>;
def Gpt_Phase : Gpt_Enum<"Phase", "a part of the step",
    ["Init", "Forward", "Loss", "Backward", "Update"],
    ["init", "forward", "loss", "backward", "update"]>;
def Gpt_Reduction : Gpt_Enum<"Reduction", "a way to reduce a row",
    ["Sum", "LogSumExp"], ["sum", "log_sum_exp"]>;
def Gpt_Comparison : Gpt_Enum<"Comparison", "a comparison",
    ["Less", "LessEqual", "Equal"], ["lt", "le", "eq"]>;

class Gpt_Attr<string name, string word> : AttrDef<Gpt_Dialect, name> { let mnemonic = word; }

def Gpt_NormalAttr : Gpt_Attr<"Normal", "normal"> {
  let summary = "Initialises with zero-mean normal values of this standard deviation";
  let parameters = (ins "::mlir::FloatAttr":$deviation);
  let assemblyFormat = "`<` $deviation `>`";
}

def Gpt_FillAttr : Gpt_Attr<"Fill", "fill"> {
  let summary = "Initialises every element with one value";
  let parameters = (ins "::mlir::FloatAttr":$value);
  let assemblyFormat = "`<` $value `>`";
}

def Gpt_ExternalAttr : Gpt_Attr<"External", "external"> {
  let summary = "A tensor of a weights file that holds some rows of a parameter";
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$rows,
                        DefaultValuedParameter<"bool", "false">:$transposed);
  let assemblyFormat = "`<` $name `,` `rows` $rows (`,` `transposed` $transposed^)? `>`";
}

def Gpt_FileNamesAttr : Gpt_Attr<"FileNames", "file_names"> {
  let summary = "How weights files may differ from the external names";
  let description = [{
    Files may leave `prefix` out, and may hold the `ignored` tensors, in whose names `*` matches
    one component. The module carries this as `gpt.file_names`.
  }];
  let parameters = (ins StringRefParameter<>:$prefix,
                        OptionalArrayRefParameter<"::mlir::StringAttr">:$ignored);
  let assemblyFormat = "`<` `prefix` $prefix (`,` `ignored` `[` $ignored^ `]`)? `>`";
}

def Gpt_OriginAttr : Gpt_Attr<"Origin", "origin"> {
  let summary = "The phase, model op and layer that an op came from";
  let description = [{ Ops carry this as `gpt.origin`. Kernels are named after it. }];
  let parameters = (ins EnumParameter<Gpt_Phase>:$phase, StringRefParameter<>:$name,
                        DefaultValuedParameter<"int64_t", "-1">:$layer);
  let assemblyFormat = "`<` $phase $name (`layer` $layer^)? `>`";
}

#endif
