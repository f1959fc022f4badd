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
    Pads a parameter with the `vocabulary` role only if no padding can be seen: it is used as an
    embedding table, or in a projection that feeds only losses and results, perhaps through
    pointwise ops that are smooth at 0. Their biases are padded too, and the losses get
    `classes`.
  }];
  let options = [Option<"multiple", "multiple", "int64_t", "64", "Of rows">];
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
    Requires an unrolled graph. A glob is matched against a parameter's own name and those of its
    file tensors. It is an error if one matches nothing, or only a part of a parameter.
  }];
  let options = [ListOption<"globs", "globs", "std::string", "Of the parameters' names">];
}

def BuildEntryPoints : Gptc_Pass<"gpt-build-entry-points"> {
  let summary = "Replaces the forward graph with `micro`, `eval` and `logits`";
  let description = [{
    Requires an unrolled `@forward`. Binds the batch, declares the input and output states, numbers
    the dropout sites of `micro` and removes dropout from the others. `micro` ends in `gpt.backward`,
    and each `gpt.metric` there becomes a sum in a state.
    Without `backward`, `micro` and `last` are empty. If the graph computes the targets of its loss,
    `count_targets` counts those that are not -1.
  }];
  let options = [Option<"microBatch", "micro-batch", "int64_t", "1", "Sequences in a call">,
                 Option<"backward", "backward", "bool", "true", "Make a program that can train">];
}

def MatchLoss : Gptc_Pass<"gpt-match-loss"> {
  let summary = "cross_entropy(f(linear(x, w)), t) => linear_cross_entropy(x, w, t) transform f";
  let description = [{
    f is any graph of pointwise ops whose other operands are scalars or rows. Where the pass cannot
    fire, a remark at the obstacle says why and what the logits cost.
  }];
}

def LowerPrecision : Gptc_Pass<"gpt-lower-precision"> {
  let summary = "Computes everything that depends on a parameter in bf16 or fp16";
  let description = [{
    Reads of parameters become reads of 16-bit copies, and the type spreads to every result that may
    have it. A frozen parameter is its own copy. Scalars, reductions, routing, attention's statistics
    and all other state stay f32. With `fp16`, the seed of `gpt.backward` is multiplied by a new
    state, the loss scale.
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
    Fires only where the op's operands are kept anyway, or can be redone in their turn. If only a
    weight's gradient needs the result, that GEMM waits, so that the op can share a kernel and a
    load with its own gradient.
  }];
  let options = [Option<"tensorParallel", "tensor-parallel", "bool", "false",
                        "Column-parallel GEMMs do not wait: they hide their input's gathering">];
}

def TensorParallel : Gptc_Pass<"gpt-tensor-parallel"> {
  let summary = "Rewrites each entry point as one tensor rank's share of it";
  let description = [{
    Requires autodiff. Parameters are split as their roles say, and each op's dimension rule carries
    that to its results. Activations with no split dimension are split by tokens. Collectives go
    where an op needs another layout than a value has. Gradients of unsplit parameters are left
    `partial`. An RMSNorm over a split dimension all-reduces one sum for each row. A warning marks
    each forward op for which a split tensor has to be gathered.
  }];
  let options = [Option<"ranks", "ranks", "int", "2", "Along the tensor axis">];
}

def TileTokens : Gptc_Pass<"gpt-tile-tokens"> {
  let summary = "Runs what lies between two layers of GEMMs, such as an MLP, on some tokens at a time";
  let description = [{
    Requires autodiff. Fires where ops that work token by token take only GEMMs' results and feed
    only GEMMs, and one of their tensors exceeds `bytes`. The backward pass redoes each tile's
    forward part, so those tensors never exist whole.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The most that one such tensor may take">];
}

def Recompute : Gptc_Pass<"gpt-recompute"> {
  let summary = "Redoes a layer's forward ops in its backward pass instead of keeping their results";
  let description = [{
    Requires autodiff. What one layer hands to another is always kept. Of the rest, whatever frees
    the most bytes for the least time goes first, and among equals the earliest layer's, until
    `bytes` are free. Time is counted in bytes of memory traffic. A remark gives the result.
  }];
  let options = [
    Option<"bytes", "bytes", "int64_t", "-1", "To free; -1 frees all that can be">,
    Option<"flopsPerByte", "flops-per-byte", "double", "100", "That take as long as a byte">,
    Option<"linkCost", "link-cost", "double", "10", "Bytes that take as long as one that is sent">
  ];
}

def AddUpdate : Gptc_Pass<"gpt-add-update"> {
  let summary = "Adds `last`: `micro` followed by `gpt.update`";
  let description = [{
    Declares the optimizer's scalar inputs, and its slots for each parameter that has a gradient. If
    there is a loss scale, `last` also adapts it.
  }];
  let options = [Option<"optimizer", "optimizer", "std::string", "\"adamw\"", "The optimizer's name">];
}

def ShardState : Gptc_Pass<"gpt-shard-state"> {
  let summary = "Gives the mesh its data axis, and stores state as a ZeRO stage does";
  let description = [{
    Requires the update. A parameter and its companions become shards of their rows, and kernels use
    new `whole` states instead: the gradient's is transient from stage 2, and the weights' at stage
    3. The program is right again once gradients are reduced and parameters gathered.
  }];
  let options = [
    Option<"ranks", "ranks", "int", "2", "Along the data axis">,
    Option<"stage", "stage", "int", "0", "Of ZeRO">,
    Option<"keepWhole", "keep-whole", "int64_t", "0", "The most elements that are not sharded">
  ];
}

def TileWeights : Gptc_Pass<"gpt-tile-weights"> {
  let summary = "Gathers a large matrix of ZeRO stage 3, and scatters its gradient, some columns at a time";
  let description = [{
    Requires sharded state. Fires on the GEMMs of a matrix whose whole gradient exceeds `bytes`.
    Partial products are summed in f32.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The most that a tile's gradient may take">];
}

def PlaceState : Gptc_Pass<"gpt-place-state"> {
  let summary = "Marks the state that lives in `host` memory";
  let description = [{
    Requires the update, and sharded state if it is to be. With `optimizer`, that is the slots and
    any master weights that kernels do not read; with `parameters`, the weights that they do.
  }];
  let options = [
    Option<"optimizer", "optimizer", "bool", "false", "Offload the optimizer">,
    Option<"gradients", "gradients", "bool", "false", "Offload the gradients">,
    Option<"parameters", "parameters", "bool", "false", "Offload the weights">,
    Option<"keepWhole", "keep-whole", "int64_t", "0", "The most elements that stay on the device">
  ];
}

def ReduceGradients : Gptc_Pass<"gpt-reduce-gradients"> {
  let summary = "Sums gradients and losses over the ranks, in buckets, as soon as they are made";
  let description = [{
    A transient gradient is reduced in every micro-batch, and any other only in `last`.
  }];
  let options = [Option<"bucketBytes", "bucket-bytes", "int64_t", "1", "That start a collective">];
}

def ExpandOptimizer : Gptc_Pass<"gpt-expand-optimizer"> {
  let summary = "Turns `gpt.update` into primitives over flat state";
  let description = [{
    Parameters with and without weight decay are each laid side by side in one flat state, as are
    their gradients and slots, so the update's launches do not grow with the model. A shard
    that lies `by_rank` in its whole is updated where it is. The norm counts each element once,
    however many ranks hold it.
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
  let summary = "Makes `whole` weights from their shards";
  let description = [{
    Requires `refresh`. Transient ones are gathered for each layer, forward and again backward.
    Others are gathered in buckets at the end of `last` and `refresh`.
  }];
  let options = [
    Option<"prefetch", "prefetch", "int64_t", "1", "Layers gathered ahead of their use">,
    Option<"bucketBytes", "bucket-bytes", "int64_t", "1", "That start a collective">
  ];
}

def ExpandLoss : Gptc_Pass<"gpt-expand-loss"> {
  let summary = "Expands the fused loss, together with its gradient, into chunks of tokens";
  let description = [{
    A chunk takes three vocabulary-sized GEMMs, or one without a gradient.
    If the vocabulary is split, the ranks also exchange two numbers for each token.
  }];
  let options = [Option<"chunk", "chunk", "int64_t", "1024", "Tokens in a chunk">];
}

def Decompose : Gptc_Pass<"gpt-decompose"> {
  let summary = "Replaces every decomposable op, and removes what is then unused";
  let options = [Option<"onlyViews", "only-views", "bool", "false", "Leave all but `gpt.slice`">];
}

def FoldAdditions : Gptc_Pass<"gpt-fold-additions"> {
  let summary = "add(matmul(a, b), c) => matmul(a, b, c), so that the product is never stored";
  let description = [{
    Requires decomposed ops. Fires where the product has no bias and no other use, and `c` has its
    type and is there before it. Residual connections and sums of input gradients are such cases.
  }];
}

def Fuse : Gptc_Pass<"gpt-fuse"> {
  let summary = "Puts every primitive in a `gpt.fusion`";
  let description = [{
    Consecutive primitives with the same rows share one. Nothing is reordered, so no tensor lives
    longer for it. An accumulation that the library call just before it can do is left outside.
  }];
  let options = [
    Option<"merge", "merge", "bool", "true", "Off gives each primitive its own kernel">,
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
  let summary = "Cuts kernels over offloaded state into pieces, and gives the host its share of the update";
  let description = [{
    Requires staged kernels. Outside the forward and backward passes, a launch whose rows are
    independent is cut up so that no operand exceeds `bytes`. A kernel of the update then runs
    where most of its bytes are.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "1", "The most that a piece's operand may take">];
}

def ConfigureKernels : Gptc_Pass<"exec-configure-kernels"> {
  let summary = "Makes the choices that depend on the target: workspaces, and CUDA's kernels";
  let description = [{
    Under CUDA it shapes each kernel's team, marks those that read 16-bit values as `fast`, limits
    the registers of those with sums, and finds the attention that tensor cores and cuDNN can take.
  }];
  let options = [
    Option<"cuda", "cuda", "bool", "false", "Configure for CUDA instead of the CPU">,
    Option<"cudnn", "cudnn", "bool", "false", "Leave room for cuDNN's attention">,
    Option<"deterministic", "deterministic", "bool", "true", "Allow only sums in a fixed order">,
    Option<"sm", "sm", "int", "90", "The GPU's compute capability">,
    Option<"tf32", "tf32", "bool", "false", "Let f32 GEMMs use tensor cores">,
    Option<"threads", "threads", "int", "1", "The most threads on the CPU">
  ];
}

def OptimizeLongRows : Gptc_Pass<"exec-optimize-long-rows"> {
  let summary = "Lets CUDA kernels with long rows, such as the loss, read each row once";
  let description = [{
    Requires configured kernels. An input row that several sweeps read becomes `held`, and a
    comparison of the column with the row's target becomes `exec.is_column`.
  }];
  let options = [Option<"sm", "sm", "int", "90", "The GPU's compute capability">];
}

def ReuseInPlace : Gptc_Pass<"exec-reuse-in-place"> {
  let summary = "Lets a generated kernel write over an input that dies in it";
  let description = [{ Requires staged kernels. }];
}

def Offload : Gptc_Pass<"exec-offload"> {
  let summary = "Moves data between the host and the device, so that each launch finds its operands";
  let description = [{
    Launches are taken in stages: a layer in one direction, or a piece of the update. What a stage
    needs from the other side is fetched as the one before it begins, and what it changes is sent
    back as it ends. With `activations`, a scratch buffer that one layer's forward pass leaves for
    the backward pass also waits on the host, if at least two stages lie between.
  }];
  let options = [Option<"activations", "activations", "bool", "false", "Offload saved activations">];
}

def ScheduleStreams : Gptc_Pass<"exec-schedule-streams"> {
  let summary = "Lets collectives, transfers and host kernels run beside the device's kernels";
  let description = [{
    Each becomes a start, and an `exec.done` before the first launch that conflicts with it. A nearby
    independent GEMM is moved between a collective's two if they would be adjacent. A transfer is
    also done once the next in its direction has started, which frees its buffers.
  }];
  let options = [Option<"overlap", "overlap", "bool", "true", "Off waits for each at once">];
}

def PackMemory : Gptc_Pass<"exec-pack-memory"> {
  let summary = "Gives state and scratch buffers their offsets in the device's arena or the host's";
  let description = [{ State comes first. All entry points share the scratch bytes after it. }];
  let options = [Option<"reuse", "reuse", "bool", "true", "Off keeps all scratch buffers apart">];
}

def VerifyMemory : Gptc_Pass<"exec-verify-memory"> {
  let summary = "Checks, without the packer's analysis, that no launch reads clobbered bytes";
}

def VerifyStreams : Gptc_Pass<"exec-verify-streams"> {
  let summary = "Checks, on the arenas' bytes, that nothing races with a launch that is under way";
  let description = [{
    Two accesses that overlap, one of them a write, must be ordered. No launch may outlast its
    entry point, so that holds for any succession of them too.
  }];
}

#endif
