// gptc's passes, in the pipeline's order.
#ifndef GPTC_PASSES
#define GPTC_PASSES

include "mlir/Pass/PassBase.td"

class Gptc_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::gptc::gpt::GptDialect", "::gptc::exec::ExecDialect",
                           "::mlir::func::FuncDialect"];
}

def PadVocabulary : Gptc_Pass<"gpt-pad-vocabulary"> {
  let summary = "Rounds vocabulary-sized parameters up, so that GEMMs get aligned shapes";
  let description = [{
    Pads a parameter with the `vocabulary` role only if the padding cannot affect any result: the
    parameter is used as an embedding table, or in a projection that feeds only losses and results,
    possibly through pointwise ops that are smooth at 0. Biases on those logits are padded too, and
    the losses get `classes`. The pipeline sets `multiple` to 16 on the CPU and 64 under CUDA, times
    the number of tensor ranks.
  }];
  let options = [Option<"multiple", "multiple", "int64_t", "64",
                        "Pad the vocabulary to a multiple of this">];
}

def NameProducts : Gptc_Pass<"gpt-name-products"> {
  let summary = "Names each projection after its weight, for the names of its kernels";
  let description = [{
    The projection by `h.{layer}.mlp.c_fc.weight` becomes the kernel `mlp_up`, and its gradients
    `mlp_up_dx` and `mlp_up_dw`. Requires a graph that has not been unrolled.
  }];
}

def Unroll : Gptc_Pass<"gpt-unroll"> {
  let summary = "Flattens `gpt.repeat` and gives each layer its own state";
  let description = [{
    Afterwards every op of a function has a `gpt.origin`, whose layer counts the trips of all repeats.
    The module gets `gpt.tracks_origins`, so the verifier refuses any later pass that loses one.
  }];
}

def Freeze : Gptc_Pass<"gpt-freeze"> {
  let summary = "Marks the parameters that `train.freeze` names as `frozen`";
  let description = [{
    Requires an unrolled graph. A glob is matched against a parameter's name and the names of its
    file tensors. It is an error if a glob matches nothing, or only part of a parameter.
  }];
  let options = [ListOption<"globs", "globs", "std::string",
                            "Glob patterns for the names of the parameters to freeze">,
                 Option<"checkNames", "check-names", "bool", "true", "Refuse a name that matches nothing">];
}

def AddAdapters : Gptc_Pass<"gpt-add-adapters"> {
  let summary = "Adds LoRA's adapters to linear layers, and freezes the other parameters";
  let description = [{
    Requires an unrolled graph. A parameter can have adapters if it is used only as the weight of
    `gpt.linear` or `gpt.grouped_linear`, and is not a head. Each of its file tensors is a module,
    which a target names by the last components of its name. It is an error if a name matches nothing.
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "8", "The adapters' rank">,
    Option<"scale", "scale", "double", "1", "What the adapters' products are multiplied by">,
    Option<"dropout", "dropout", "double", "0", "The dropout rate on the adapters' inputs">,
    ListOption<"targets", "targets", "std::string",
               "The modules that get adapters; without any, all but the experts">,
    ListOption<"modulesToSave", "modules-to-save", "std::string",
               "The modules that are trained in full">,
    Option<"checkNames", "check-names", "bool", "true", "Refuse a name that matches nothing">
  ];
}

def ChooseQuantized : Gptc_Pass<"gpt-choose-quantized"> {
  let summary = "Marks the frozen weights of linear layers as `quantized`";
  let description = [{
    Requires an unrolled graph. Embeddings, heads and routers are left as they are. In a program that
    cannot train and has no frozen parameter, every linear layer counts as frozen.
  }];
  let options = [
    Option<"doubly", "doubly", "bool", "true", "Quantize the scales too">,
    Option<"backward", "backward", "bool", "true", "The program can train">,
    ListOption<"skip", "skip", "std::string", "The modules that are not quantized">,
    Option<"checkNames", "check-names", "bool", "true", "Refuse a name that matches nothing">
  ];
}

def GroupParameters : Gptc_Pass<"gpt-group-parameters"> {
  let summary = "Gives each parameter that `optimizer.groups` names its `group`";
  let description = [{
    Requires an unrolled graph. Globs match as in `gpt-freeze`, but only trained parameters. The
    first group that names a parameter takes it.
  }];
  let options = [ListOption<"globs", "globs", "std::string", "Each as GROUP:GLOB">,
                 Option<"checkNames", "check-names", "bool", "true", "Refuse a name that matches nothing">];
}

def ChooseMatrices : Gptc_Pass<"gpt-choose-matrices"> {
  let summary = "Gives the parameters that Muon updates their `matrices`";
  let description = [{
    Requires an unrolled graph. These are the trained parameters that are used only as the weight of
    linear layers or experts, other than the head. Each tensor of a weights file is one matrix.
  }];
}

def BuildEntryPoints : Gptc_Pass<"gpt-build-entry-points"> {
  let summary = "Replaces the forward graph with `micro`, `eval` and `logits`";
  let description = [{
    Requires an unrolled `@forward`. Binds the batch size, declares the input and output states,
    numbers the dropout sites of `micro` and removes dropout from the other entry points. `micro`
    ends in `gpt.backward`, and each `gpt.metric` there becomes a sum in a state. Without
    `backward`, `micro` and `last` are empty, and without `evaluate`, so is `eval`. If the graph computes its own loss targets,
    `gptc.count_targets` counts the targets that are not negative.
  }];
  let options = [Option<"microBatch", "micro-batch", "int64_t", "1",
                        "The number of sequences in a micro-batch">,
                 Option<"backward", "backward", "bool", "true", "Make a program that can train">,
                 Option<"evaluate", "evaluate", "bool", "true", "Make a program that can evaluate">];
}

def BuildGeneration : Gptc_Pass<"gpt-build-generation"> {
  let summary = "Replaces `logits` with `prefill` and `decode`, which use a key-value cache";
  let description = [{
    Requires that slices have become splits. Both entry points are copies of `logits` for the tokens
    from `position` on: `chunk` tokens in `prefill`, which only fills the caches, and one in `decode`.
    `gpt.attention` becomes `gpt.cached_attention`, and a recurrent op continues from its own cache.
    If any other op on the way to the logits mixes positions, `logits` stays, and a remark names
    that op.
  }];
  let options = [Option<"chunk", "chunk", "int64_t", "64", "The tokens that `prefill` takes">];
}

def MatchLoss : Gptc_Pass<"gpt-match-loss"> {
  let summary = "cross_entropy(f(linear(x, w)), t) => linear_cross_entropy(x, w, t) transform f";
  let description = [{
    f is any graph of pointwise ops whose other operands are scalars or rows. Where the pass cannot
    fire, a remark at the obstacle says why and what the logits cost. A `gpt.kl_divergence` of the
    same logits joins the op, and so does its teacher's projection.
  }];
}

def LowerPrecision : Gptc_Pass<"gpt-lower-precision"> {
  let summary = "Computes everything that depends on a parameter in bf16 or fp16";
  let description = [{
    Reads of parameters become reads of 16-bit copies, and the type spreads to every result that may
    have it. A frozen parameter is its own copy. Scalars, reductions, routing, attention's statistics
    and all other state stay f32. So do the operands that an op needs in f32, and the elementwise ops
    that only lead to those. With `fp16`, the seed of `gpt.backward` is multiplied by a new state,
    the loss scale.
  }];
  let options = [Option<"fp16", "fp16", "bool", "false", "Use fp16 instead of bf16">];
}

def Autodiff : Gptc_Pass<"gpt-autodiff"> {
  let summary = "Replaces `gpt.backward` with the backward pass";
  let description = [{
    Requires static shapes. Declares a gradient for each parameter that the loss depends on, and
    accumulates each contribution to it right after the op that makes it.
  }];
}

def Rematerialize : Gptc_Pass<"gpt-rematerialize"> {
  let summary = "Redoes cheap forward ops in the backward pass instead of keeping their results";
  let description = [{
    Fires only where the op's operands are kept anyway, or can themselves be recomputed. If only a
    weight-gradient GEMM needs the result, that GEMM is delayed, so that the recomputed op can share
    a kernel and a load with its own gradient.
  }];
  let options = [Option<"tensorParallel", "tensor-parallel", "bool", "false",
                        "Do not delay column-parallel GEMMs, which hide their input's all-gather">];
}

def ContextParallel : Gptc_Pass<"gpt-context-parallel"> {
  let summary = "Rewrites each entry point as one context rank's range of every sequence";
  let description = [{
    Requires autodiff. Each op's dimension rule propagates the split of the sequence, and sums over
    tokens are left for `gpt-reduce-gradients`. Attention and the recurrent ops are only marked, for
    `gpt-exchange-heads`. A warning marks each forward op for which a sequence has to be gathered.
  }];
  let options = [Option<"ranks", "ranks", "int", "2", "The number of context-parallel ranks">];
}

def TensorParallel : Gptc_Pass<"gpt-tensor-parallel"> {
  let summary = "Rewrites each entry point as one tensor rank's share of it";
  let description = [{
    Requires autodiff. Parameters are split according to their roles, and each op's dimension rule
    propagates the split to its results. Activations with no split dimension are split by tokens.
    Collectives are inserted where an op needs an operand in another layout. Gradients of unsplit
    parameters are left `partial`. An RMSNorm over a split dimension all-reduces one sum for each
    row. A warning marks each forward op for which a split tensor has to be gathered.
  }];
  let options = [Option<"ranks", "ranks", "int", "2", "The number of tensor-parallel ranks">];
}

def TileHeads : Gptc_Pass<"gpt-tile-heads"> {
  let summary = "Tiles attention, and the projections before it, by groups of heads";
  let description = [{
    Requires autodiff. Fires where a projection's result exceeds `bytes`, and no op between it and
    attention needs all heads. The backward pass redoes each tile's projections.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The size limit of a tile's projection">];
}

def ExchangeHeads : Gptc_Pass<"gpt-exchange-heads"> {
  let summary = "Gives each context rank every token of some heads, for the ops that mix tokens";
  let description = [{
    Requires `gpt-context-parallel`. An all-to-all goes before and after each marked op. If the
    ranks cannot share the key heads, those are copied, and their gradients are summed in f32.
  }];
}

def DeclareCaches : Gptc_Pass<"gpt-declare-caches"> {
  let summary = "Declares the state of each op that has a cache";
  let description = [{
    A cache has the precision and the heads of its op, so this runs after `gpt-lower-precision`
    and `gpt-tensor-parallel`.
  }];
}

def SplitStages : Gptc_Pass<"gpt-split-stages"> {
  let summary = "Turns the program into a module for each stage of a pipeline";
  let description = [{
    Requires autodiff. The layers and the head are cut into `stages` × `interleave` chunks, by their
    FLOPs. A `gpt.boundary` begins each chunk's forward and backward task, and passes on every value
    that a later chunk needs. A parameter that several stages use gets a copy in each. The passes
    that follow run on each stage's module.
  }];
  let options = [
    Option<"stages", "stages", "int", "2", "The number of stages">,
    Option<"interleave", "interleave", "int", "1", "The chunks of each stage">
  ];
}

def ExpertParallel : Gptc_Pass<"gpt-expert-parallel"> {
  let summary = "Gives each expert rank a range of every layer's experts";
  let description = [{
    Requires autodiff. The ops between `gpt.dispatch` and `gpt.combine` are repeated for each
    rank's tokens, after an all-gather and before a reduce-scatter. They must work row by row, and
    only grouped ops may use the experts' weights.
  }];
  let options = [Option<"ranks", "ranks", "int", "2", "The number of expert-parallel ranks">];
}

def TileTokens : Gptc_Pass<"gpt-tile-tokens"> {
  let summary = "Tiles two layers of GEMMs and the ops between them, such as an MLP, by tokens";
  let description = [{
    Requires autodiff. Fires where ops that work token by token take only GEMMs' results and feed
    only GEMMs, and one of their tensors exceeds `bytes`. The backward pass redoes each tile's
    forward part, so those tensors never exist whole.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The size limit of one such tensor">];
}

def Recompute : Gptc_Pass<"gpt-recompute"> {
  let summary =
      "Redoes a layer's forward ops in its backward pass instead of keeping their results";
  let description = [{
    Requires autodiff. Values passed between layers are always kept. Other activations are dropped
    in order of bytes freed per unit of time, earliest layer first on a tie, until `bytes` are free.
    Time is measured in bytes of memory traffic. A remark gives the result.
  }];
  let options = [
    Option<"bytes", "bytes", "int64_t", "-1", "The bytes to free; -1 frees as many as possible">,
    Option<"flopsPerByte", "flops-per-byte", "double", "100",
           "The FLOPs that take as long as moving one byte of memory">,
    Option<"linkCost", "link-cost", "double", "10",
           "The bytes of memory traffic that take as long as sending one byte">
  ];
}

def RecomputeLayers : Gptc_Pass<"gpt-recompute-layers"> {
  let summary = "Recomputes the lowest layers' inputs too, a segment of layers at a time";
  let description = [{
    Requires autodiff. Each input that is not kept costs one more forward pass through one layer.
    Of L layers' inputs, about √(2 L) are always kept.
  }];
  let options = [Option<"layers", "layers", "int64_t", "1", "The number of inputs to recompute">];
}

def DeferWeightGradients : Gptc_Pass<"gpt-defer-weight-gradients"> {
  let summary = "Makes the weights' gradients of a stage's backward task a task of their own";
  let description = [{ Fires on each backward task that sends a gradient to another stage. }];
}

def PackWeights : Gptc_Pass<"gpt-pack-weights"> {
  let summary = "Stores `quantized` matrices as packed rows, and expands one before each product";
  let description = [{
    Every product gets a `gpt.dequantize` of its own, so no expanded matrix outlives it. Later passes
    shard, gather and offload the packed rows.
  }];
  let options = [Option<"tileBytes", "tile-bytes", "int64_t", "0",
                        "Expand a matrix of more than this many bytes in tiles; 0 is off">];
}

def AddUpdate : Gptc_Pass<"gpt-add-update"> {
  let summary = "Adds `last`: `micro` followed by `gpt.update`";
  let description = [{
    Declares the slots of the module's `gpt.optimizer`, which is AdamW by default, for each
    parameter that has a gradient. A parameter with `matrices` gets Muon's slot instead. If
    there is a loss scale, `last` also adapts it. Each `gpt.balance_bias` becomes a count of the
    experts' loads, by which `last` moves the bias.
  }];
}

def ShardState : Gptc_Pass<"gpt-shard-state"> {
  let summary = "Gives the mesh its data axis, and stores state as a ZeRO stage does";
  let description = [{
    Requires the update. A parameter, its 16-bit copy, its gradient and its optimizer slots are
    sharded by rows, over the data-parallel and context ranks that have the same part of it. Kernels
    use new `whole` states instead. The whole gradient is transient
    from stage 2, and the whole weights are transient at stage 3. The program is correct again only
    after `gpt-reduce-gradients` and `gpt-gather-parameters`.
  }];
  let options = [
    Option<"ranks", "ranks", "int", "2", "The number of data-parallel ranks, per expert rank">,
    Option<"stage", "stage", "int", "0", "The ZeRO stage">,
    Option<"keepWhole", "keep-whole", "int64_t", "0",
           "Do not shard parameters of at most this many elements">
  ];
}

def TileWeights : Gptc_Pass<"gpt-tile-weights"> {
  let summary = "Under ZeRO stage 3, gathers large matrices and scatters gradients in column tiles";
  let description = [{
    Requires sharded state. Fires on the GEMMs of a matrix whose whole gradient exceeds `bytes`.
    Partial products are summed in f32.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The size limit of a tile's gradient">];
}

def PlaceState : Gptc_Pass<"gpt-place-state"> {
  let summary = "Marks the state that lives in `host` memory";
  let description = [{
    Requires the update, and must follow any sharding of state. `optimizer` offloads the optimizer
    slots and any master weights that kernels do not read. `parameters` offloads the weights that
    kernels do read.
  }];
  let options = [
    Option<"optimizer", "optimizer", "bool", "false", "Offload the optimizer">,
    Option<"gradients", "gradients", "bool", "false", "Offload the gradients">,
    Option<"parameters", "parameters", "bool", "false", "Offload the weights">,
    Option<"keepWhole", "keep-whole", "int64_t", "0",
           "Keep parameters of at most this many elements on the device">
  ];
}

def ReduceGradients : Gptc_Pass<"gpt-reduce-gradients"> {
  let summary = "Sums gradients and losses over the ranks, in buckets, as soon as they are made";
  let description = [{
    A transient gradient is reduced in every micro-batch. Other gradients are reduced only in
    `last`.
  }];
  let options = [Option<"bucketBytes", "bucket-bytes", "int64_t", "1",
                        "Start a collective once a bucket has this many bytes">];
}

def JoinStages : Gptc_Pass<"gpt-join-stages"> {
  let summary = "Sums the loss, the metrics and shared parameters' gradients over the stages";
  let description = [{ Requires reduced gradients. }];
}

def ExpandOptimizer : Gptc_Pass<"gpt-expand-optimizer"> {
  let summary = "Turns `gpt.update` into primitives over flat state";
  let description = [{
    Parameters with weight decay are packed into one flat state and those without into another, as
    are their gradients and slots, so the number of update launches does not grow with the model. A
    `by_rank` shard is updated in place, inside its unsharded state. The norm counts each element
    once, however many ranks hold it. Each of `optimizer.groups` has flat states of its own.

    A parameter with `matrices` is not packed. The ranks deal such parameters out among themselves,
    orthogonalize each matrix whole, and take their parts back.
  }];
  let options = [Option<"decayVectors", "decay-vectors", "bool", "false", "Decay every parameter">];
}

def BuildInit : Gptc_Pass<"gpt-build-init"> {
  let summary = "Adds `init`, which sets state, and `refresh`, which makes the 16-bit copies";
  let description = [{
    Padding, and any state without an initialiser, starts at zero. Inputs are left alone.
  }];
}

def GatherParameters : Gptc_Pass<"gpt-gather-parameters"> {
  let summary = "All-gathers `whole` weights from their shards";
  let description = [{
    Requires `refresh`. Transient weights are all-gathered for each layer, in both the forward and
    the backward pass. Other weights are all-gathered in buckets at the end of `last` and `refresh`.
  }];
  let options = [
    Option<"prefetch", "prefetch", "int64_t", "1", "Layers gathered ahead of their use">,
    Option<"bucketBytes", "bucket-bytes", "int64_t", "1",
           "Start a collective once a bucket has this many bytes">
  ];
}

def ExpandLoss : Gptc_Pass<"gpt-expand-loss"> {
  let summary = "Expands the fused loss, together with its gradient, into chunks of tokens";
  let description = [{
    A chunk takes three vocabulary-sized GEMMs, or one without a gradient, and one more for a
    teacher. A seed that depends on the loss has the logits computed twice. With a frozen head, seeds
    for each token scale the rows of the input's gradient instead.
    If the vocabulary is split, the ranks also exchange two numbers for each token.
    With `unnormalized`, a plain loss over more classes than the input has features takes a form
    that can become the projection's epilogue.
  }];
  let options = [
    Option<"chunk", "chunk", "int64_t", "1024", "Tokens in a chunk">,
    Option<"unnormalized", "unnormalized", "bool", "false",
           "Store exponentials in place of the logits' gradient">
  ];
}

def Decompose : Gptc_Pass<"gpt-decompose"> {
  let summary = "Replaces every decomposable op, and removes what is then unused";
  let options = [Option<"onlyViews", "only-views", "bool", "false", "Decompose only `gpt.slice`">];
}

def FoldAdditions : Gptc_Pass<"gpt-fold-additions"> {
  let summary = "add(matmul(a, b), c) => matmul(a, b, c), so that the product is never stored";
  let description = [{
    Requires decomposed ops. Fires where the GEMM has no bias and no other use, and `c` has the
    GEMM's type and is defined before it. Examples are residual connections and sums of input
    gradients.
  }];
}

def LowerToFp8 : Gptc_Pass<"gpt-lower-to-fp8"> {
  let summary = "Gives the GEMMs of a bf16 step's projections FP8 operands";
  let description = [{
    Requires decomposed ops. The head, routers, experts and evaluation stay in bf16. An activation's
    largest magnitude is found beside the op that makes it, and a weight's once a step. Weights that
    ZeRO stage 3 gathers are cast first.
  }];
}

def Fuse : Gptc_Pass<"gpt-fuse"> {
  let summary = "Puts every primitive in a `gpt.fusion`";
  let description = [{
    Consecutive primitives with the same rows share a fusion. Nothing is reordered, so no tensor's
    lifetime grows. An accumulation stays outside, marked `folded`, if the library call just before
    it can do it.
  }];
  let options = [
    Option<"merge", "merge", "bool", "true", "If false, give each primitive its own kernel">,
    Option<"foldAccumulation", "fold-accumulation", "bool", "true",
           "Let GEMMs, scatters and sums add into state">
  ];
}

def Outline : Gptc_Pass<"gpt-outline"> {
  let summary = "Lowers tensors to buffers, and fusions and library ops to kernels and launches";
  let description = [{
    Reads, reshapes and splits become views, and the pieces of a concatenation are written in place
    where their producers can; anything else is copied. Row counts, offsets, random sites and late
    constants are launch arguments, and equal kernels are merged.
  }];
}

def StageKernels : Gptc_Pass<"exec-stage-kernels"> {
  let summary = "Orders each kernel into as few sweeps over a row as its reductions allow";
  let description = [{
    A sweep reads back what an earlier one stored, and recomputes the rest. Within a sweep,
    loads come before stores.
  }];
}

def SplitUpdate : Gptc_Pass<"exec-split-update"> {
  let summary = "Splits kernels over offloaded state, and moves part of the update to the host";
  let description = [{
    Requires staged kernels. Outside the forward and backward passes, a launch whose rows are
    independent is cut up so that no operand exceeds `bytes`. A kernel of the update then runs
    where most of its bytes are.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The size limit of a piece's operand">];
}

def ConfigureKernels : Gptc_Pass<"exec-configure-kernels"> {
  let summary = "Makes the choices that depend on the target: workspaces, and CUDA's kernels";
  let description = [{
    Under CUDA, chooses each kernel's team shape, marks kernels that read 16-bit values as `fast`,
    limits the registers of kernels with sums, and decides which attention kernels can use tensor
    cores and cuDNN.
  }];
  let options = [
    Option<"cuda", "cuda", "bool", "false", "Configure for CUDA instead of the CPU">,
    Option<"cudnn", "cudnn", "bool", "false", "Reserve workspace for cuDNN's attention">,
    Option<"cutlass", "cutlass", "bool", "false", "Offer CUTLASS's grouped GEMM">,
    Option<"deterministic", "deterministic", "bool", "true", "Allow only sums in a fixed order">,
    Option<"sm", "sm", "int", "90", "The GPU's compute capability">,
    Option<"tf32", "tf32", "bool", "false", "Let f32 GEMMs use tensor cores">,
    Option<"threads", "threads", "int", "1", "The most threads on the CPU">
  ];
}

def OptimizeLongRows : Gptc_Pass<"exec-optimize-long-rows"> {
  let summary = "Speeds up kernels with long rows, such as the loss";
  let description = [{
    Requires configured kernels. A comparison of the column with the row's target becomes
    `exec.is_column`. Under CUDA, an input row that several sweeps read becomes `held`, and a kernel
    with a tanh or more than two stores in a sweep gets half a block, so that it does not spill.
  }];
  let options = [Option<"sm", "sm", "int", "90", "The GPU's compute capability">];
}

def ReuseInPlace : Gptc_Pass<"exec-reuse-in-place"> {
  let summary = "Lets a generated kernel write over an input that dies in it";
  let description = [{ Requires staged kernels. }];
}

def FuseEpilogues : Gptc_Pass<"exec-fuse-epilogues"> {
  let summary = "Makes a generated kernel the epilogue of the GEMM before it";
  let description = [{
    Requires configured kernels. Fires where the kernel reads the product, or both halves of it,
    element by element. The kernel may have other inputs, several results, sums over rows and
    reductions along them, but no element may depend on such a reduction, except through an
    `exec.expect`. Under CUDA, the GEMM must also be 16-bit and aligned.
  }];
  let options = [
    Option<"cuda", "cuda", "bool", "false", "Fuse for CUDA instead of the CPU">,
    Option<"cutlass", "cutlass", "bool", "false", "Offer CUTLASS's GEMM too">,
    Option<"threads", "threads", "int", "1", "The most threads on the CPU">
  ];
}

def Offload : Gptc_Pass<"exec-offload"> {
  let summary =
      "Moves data between the host and the device, so that each launch finds its operands";
  let description = [{
    Launches are grouped into stages: one layer's forward or backward pass, or a piece of the
    update. Operands that live in the other memory (host or device) are prefetched when the previous
    stage begins, and written back at the end of the stage if they changed. With `activations`, a
    scratch buffer that a layer's forward pass saves for the backward pass is also offloaded, if at
    least two stages lie between the uses.
  }];
  let options = [Option<"activations", "activations", "bool", "false",
                        "Offload saved activations">];
}

def ScheduleStreams : Gptc_Pass<"exec-schedule-streams"> {
  let summary = "Lets collectives, transfers and host kernels run beside the device's kernels";
  let description = [{
    Each such launch becomes asynchronous, with an `exec.done` before the first launch that
    conflicts with it. If a collective's start and its `exec.done` would be adjacent, a nearby
    independent GEMM is moved between them. A transfer is also awaited once the next transfer in its
    direction has started, which frees its buffers.
  }];
  let options = [Option<"overlap", "overlap", "bool", "true",
                        "If false, wait for each launch at once">];
}

def SchedulePipeline : Gptc_Pass<"exec-schedule-pipeline"> {
  let summary = "Orders each stage's tasks and messages, and gives it slots";
  let description = [{
    Runs on the module that holds the stages. The order is 1F1B, or its interleaved form, with the
    weights' gradients in the gaps. Both ends of every message start it in one global order.
  }];
  let options = [
    Option<"microBatches", "micro-batches", "int", "1", "The micro-batches of a step">,
    Option<"flopsPerByte", "flops-per-byte", "double", "100",
           "The FLOPs that take as long as moving one byte of memory">
  ];
}

def PackMemory : Gptc_Pass<"exec-pack-memory"> {
  let summary = "Gives state and scratch buffers their offsets in the device's arena or the host's";
  let description = [{ State comes first. All entry points share the scratch bytes after it. }];
  let options = [Option<"reuse", "reuse", "bool", "true",
                        "If false, scratch buffers never share memory">];
}

def VerifyMemory : Gptc_Pass<"exec-verify-memory"> {
  let summary = "Checks, without the packer's analysis, that no launch reads clobbered bytes";
}

def VerifyStreams : Gptc_Pass<"exec-verify-streams"> {
  let summary = "Checks, by arena address, that nothing races with an asynchronous launch";
  let description = [{
    Two overlapping accesses must be ordered if either is a write. No launch may outlast its entry
    point, so the check also holds for any sequence of entry points.
  }];
}

def VerifyPipeline : Gptc_Pass<"exec-verify-pipeline"> {
  let summary = "Proves that a pipeline's schedules cannot deadlock, even if every send blocks";
  let description = [{
    Runs on the module that holds the stages. It also checks that each message is the one that its
    receiver expects, that no slot is used while a message or another micro-batch needs it, and that
    the gradient's norm is summed over the stages.
  }];
}

def ShareKernels : Gptc_Pass<"exec-share-kernels"> {
  let summary = "Gives equal kernels of a pipeline's stages one name, and others different names";
  let description = [{ Runs on the module that holds the stages. }];
}

#endif
