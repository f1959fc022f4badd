// Attributes of the gpt dialect.
#ifndef GPTC_GPT_ATTRIBUTES
#define GPTC_GPT_ATTRIBUTES

include "gptc/Dialect/Gpt/Base.td"
include "gptc/Dialect/Gpt/Enums.td"
include "mlir/IR/AttrTypeBase.td"

class Gpt_Attr<string name, string word> : AttrDef<Gpt_Dialect, name> { let mnemonic = word; }

def Gpt_NormalAttr : Gpt_Attr<"Normal", "normal"> {
  let summary = "Initialises with zero-mean normal values of this standard deviation";
  let description = [{
    From row `by_depth_from` on, the deviation is divided by √(2 (layer + 1)). Unrolling sets
    `layer`. Row `zero_row` is set to zero instead, like an embedding's padding row in PyTorch.
  }];
  let parameters = (ins "::mlir::FloatAttr":$deviation,
                        DefaultValuedParameter<"int64_t", "-1">:$by_depth_from,
                        DefaultValuedParameter<"int64_t", "0">:$layer,
                        DefaultValuedParameter<"int64_t", "-1">:$zero_row);
  let assemblyFormat = [{
    `<` $deviation (`by_depth_from` $by_depth_from^)? (`layer` $layer^)? (`zero_row` $zero_row^)? `>`
  }];
}

def Gpt_UniformAttr : Gpt_Attr<"Uniform", "uniform"> {
  let summary = "Initialises with uniform values between minus and plus this bound";
  let description = [{ With `logarithm true`, the values are the logarithms of their magnitudes. }];
  let parameters = (ins "::mlir::FloatAttr":$bound,
                        DefaultValuedParameter<"bool", "false">:$logarithm);
  let assemblyFormat = "`<` $bound (`,` `logarithm` $logarithm^)? `>`";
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

def Gpt_ReportedAttr : Gpt_Attr<"Reported", "reported"> {
  let summary = "A metric that the program reports; see `MetricInfo`";
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$elements, "bool":$per_target);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Gpt_MeshAttr : Gpt_Attr<"Mesh", "mesh"> {
  let summary = "The ranks that each run the program; the module carries this as `gpt.mesh`";
  let description = [{ `#gpt.mesh<data 4, tensor 2>`. An axis that is left out has one rank. }];
  let parameters = (ins ArrayRefParameter<"int">:$sizes);
  let hasCustomAssemblyFormat = 1;
}

def Gpt_SplitAttr : Gpt_Attr<"Split", "split"> {
  let summary = "A dimension that is split among ranks";
  let description = [{
    The full dimension consists of consecutive `segments`, such as queries, keys and values. Each
    rank holds an equal part of every segment, concatenated.
  }];
  let parameters = (ins "int64_t":$dimension, ArrayRefParameter<"int64_t">:$segments);
  let assemblyFormat = "`<` $dimension `,` `[` $segments `]` `>`";
}

def Gpt_ShardingAttr : Gpt_Attr<"Sharding", "sharding"> {
  let summary = "How the ranks share a state";
  let description = [{
    ```mlir
    #gpt.sharding<split <0, [64, 32, 32]> over tensor, shard_of 64 over data>
    ```

    Each part is optional, and the state is replicated along the axes that no part names.

    - `rows` gives each rank of a group one range of the rows, as for its experts. The other parts
      then apply to that range.
    - `split` divides one dimension among a group of ranks, which then compute on their own parts.
    - `shard_of` gives the rows of such a part, which a group stores in equal shards for ZeRO. The
      last shard may be padded.
    - `partial` marks a gradient or a metric that is still to be summed over a group.
  }];
  let parameters = (ins "::gptc::gpt::SplitAttr":$split, "::gptc::Axes":$splitAxes,
                        "int64_t":$shardOf, "::gptc::Axes":$shardAxes, "::gptc::Axes":$partialAxes,
                        "::gptc::Axes":$rangeAxes);
  let hasCustomAssemblyFormat = 1;
}

def Gpt_RandomSliceAttr : Gpt_Attr<"RandomSlice", "random_slice"> {
  let summary = "The position of a rank's part of a random tensor within the full tensor";
  let description = [{
    In the full tensor, where each sequence has `sample_rows` rows, tensor rank t's first element is
    at row `row + t × rank_rows` and column `column + t × rank_columns`. With
    `sample_parts`, those rows are one of that many parts of each sequence.
  }];
  let parameters = (ins "int64_t":$sample_rows,
                        DefaultValuedParameter<"int64_t", "0">:$row,
                        DefaultValuedParameter<"int64_t", "0">:$rank_rows,
                        DefaultValuedParameter<"int64_t", "0">:$column,
                        DefaultValuedParameter<"int64_t", "0">:$rank_columns,
                        DefaultValuedParameter<"int64_t", "1">:$sample_parts);
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif
