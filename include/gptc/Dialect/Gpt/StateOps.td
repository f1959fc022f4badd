// State, and the only ops that touch it.

def Gpt_StateOp : Gpt_Op<"state", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares a tensor that outlives a call";
  let description = [{
    ```mlir
    gpt.state parameter @"h.{layer}.gain" : tensor<128xf32> layers 4 init #gpt.fill<1.0>
    ```

    - `layers` declares one copy for each trip of a `gpt.repeat`; the name contains `{layer}`.
    - `init` is `#gpt.normal<deviation>` or `#gpt.uniform<bound>`, which a scalar cannot have, or
      `#gpt.fill<value>`. The number needs its point: `1.0`.
      `#gpt.normal<0.02 by_depth_from R>` divides the deviation by
      √(2 (layer + 1)) from row R on. `#gpt.uniform<16.0, logarithm true>` gives the logarithms of
      uniform values between 0 and 16.
    - `role` says how tensor ranks share a parameter: by its outputs (`column`), its inputs (`row`),
      its tokens (`vocabulary`), or not at all (`replicated`, the default).
    - `frozen` keeps a parameter as it is: it has no gradient, optimizer slots or master copy.
    - `buffer` marks a row that weights files hold but that is not learned, as in PyTorch. It has no
      gradient, stays f32 and whole on every device, and does not count as a parameter. Only
      `gpt.balance_bias` changes it.
    - `external` lists the file tensors that make up the rows, in order and in full. Without it, a
      parameter is one tensor of its own name.

    Passes add the rest:

    - `rows` gives the first dimension's size before it was padded.
    - `quantized` marks a frozen matrix that is stored in 4 bits. Once it also has `packs`, its type
      is that of packed rows, each of which holds that many columns.
    - `of` names the parameter that a gradient, a slot or a 16-bit copy belongs to.
    - `group` is the index of the entry of `optimizer.groups` that names a parameter.
    - `matrices` gives a parameter to Muon. It lists the rows of each matrix in the whole parameter.
    - `holds` says which of the optimizer's slots a `slot` is, such as `"first_moments"`.
    - `within` places the state at an element offset inside a flat state.
    - `host` puts the state, and every state within it, in pinned host memory.
    - `arena` is the byte offset that packing gives a state that is not within another.

    On several devices the type is that of one rank's part:

    - `sharding` says how the ranks share the state, and along which axes of the mesh.
    - `by_rank` places a shard at a rank-dependent offset `within` the unsharded state.
    - `whole` marks the unsharded weights or gradient that kernels use; `of` names the shard.
    - `transient` state is scratch memory, and zero at the start of each call.
    - `site` numbers a stage's random initial values as they are in the whole model.
    - `stages` lists the stages of a pipeline that each hold a copy of a parameter, if several do.
  }];
  let arguments = (ins Gpt_Kind:$kind, SymbolNameAttr:$sym_name,
                       TypeAttrOf<StaticShapeTensorOf<[F32, BF16, F16, I32]>>:$type,
                       OptionalAttr<Gpt_Count>:$layers,
                       OptionalAttr<AnyAttrOf<[Gpt_NormalAttr, Gpt_UniformAttr, Gpt_FillAttr]>>:$init,
                       OptionalAttr<Gpt_Role>:$role,
                       OptionalAttr<TypedArrayAttrBase<Gpt_ExternalAttr, "externals">>:$externals,
                       OptionalAttr<Gpt_Count>:$rows, OptionalAttr<FlatSymbolRefAttr>:$parameter,
                       OptionalAttr<FlatSymbolRefAttr>:$within, OptionalAttr<Gpt_Index>:$offset,
                       OptionalAttr<Gpt_Index>:$arena, OptionalAttr<Gpt_ShardingAttr>:$sharding,
                       UnitAttr:$by_rank, UnitAttr:$whole,
                       UnitAttr:$transient, UnitAttr:$host, UnitAttr:$frozen,
                       OptionalAttr<StrAttr>:$holds, OptionalAttr<Gpt_Quantization>:$quantized,
                       OptionalAttr<Gpt_Count>:$packs, UnitAttr:$buffer,
                       OptionalAttr<Gpt_Index>:$site, OptionalAttr<DenseI32ArrayAttr>:$stages,
                       OptionalAttr<Gpt_Index>:$group, OptionalAttr<DenseI64ArrayAttr>:$matrices);
  let assemblyFormat = [{
    $kind $sym_name `:` $type
    oilist(`layers` $layers | `init` $init | `role` $role | `frozen` $frozen | `buffer` $buffer
           | `external` $externals | `rows` $rows | `quantized` $quantized | `packs` $packs
           | `holds` $holds | `of` $parameter | `sharding` custom<Sharding>($sharding) | `whole` $whole
           | `transient` $transient | `within` $within `at` $offset
           | `by_rank` $by_rank | `host` $host | `arena` $arena | `site` $site
           | `stages` $stages | `group` $group | `matrices` $matrices) attr-dict
  }];
  let builders = [OpBuilder<(ins "Kind":$kind, "const ::llvm::Twine &":$name, "::mlir::Type":$type)>];
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral layerPlaceholder = "{layer}";

    ::mlir::RankedTensorType getTensorType() {
      return ::llvm::cast<::mlir::RankedTensorType>(getType());
    }
    /// Whether this is a parameter that gets a gradient.
    bool isTrained() { return getKind() == Kind::Parameter && !getFrozen() && !getBuffer(); }
    bool isOfTeacher();
    // The parts of `sharding`. One that is absent is null, 0 or no axes.
    SplitAttr getSplit() { return getShardingOrReplicated().getSplit(); }
    Axes getSplitAxes() { return getShardingOrReplicated().getSplitAxes(); }
    int64_t getShardOf() { return getShardingOrReplicated().getShardOf(); }
    Axes getShardAxes() { return getShardingOrReplicated().getShardAxes(); }
    Axes getPartialAxes() { return getShardingOrReplicated().getPartialAxes(); }
    Axes getRangeAxes() { return getShardingOrReplicated().getRangeAxes(); }
    /// The ranks that have the same part of this state, but other tokens.
    Axes getReplicaAxes() {
      return meshOf(*this).nontrivial(without(Axes::Replicas, getRangeAxes()));
    }
    void setRangeAxes(Axes axes);
    void setSplit(SplitAttr split, Axes axes);
    void setShardOf(int64_t rows, Axes axes);
    void setPartial(Axes axes);
    ShardingAttr getShardingOrReplicated();
    /// The number of ranks that each store a shard.
    int64_t countShards() { return meshOf(*this).size(getShardAxes()); }

    /// The shape before ZeRO sharded it.
    ::llvm::SmallVector<int64_t> getUnshardedShape();
    /// The global shape over all ranks, without padding.
    ::llvm::SmallVector<int64_t> getUnpaddedShape();
    int64_t getBytes();
    /// The tensors that hold this parameter in a weights file. A scalar is stored as one row.
    ::llvm::SmallVector<ExternalAttr> getFileTensors();
    int64_t getOffsetBytes() {
      return getOffset().value_or(0) * getTensorType().getElementTypeBitWidth() / 8;
    }
    /// Declares this parameter's gradient or copy, in f32, at the builder's position.
    StateOp createCompanion(::mlir::OpBuilder &builder, Kind kind);
    /// The name that `createCompanion` gives.
    std::string getCompanionName(Kind kind);
    /// Declares one of this parameter's optimizer slots, in f32, at the builder's position.
    StateOp createSlot(::mlir::OpBuilder &builder, ::llvm::StringRef slot);
    std::string getSlotName(::llvm::StringRef slot);
  }];
  let hasVerifier = 1;
}

class Gpt_StateUserOp<string mnemonic, list<Trait> traits>
    : Gpt_Op<mnemonic, traits # [DeclareOpInterfaceMethods<SymbolUserOpInterface>]>;

def Gpt_ReadOp : Gpt_StateUserOp<"read", [View, MemoryEffects<[MemRead]>]> {
  let summary = "A state's present value";
  let description = [{
    Nothing is copied, so the value must not be used once the state has changed.

    ```mlir
    %gain = gpt.read @gain : tensor<128xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$state);
  let results = (outs Gpt_Tensor:$result);
  let builders = [OpBuilder<(ins "StateOp":$state), [{
    build($_builder, $_state, state.getType(), state.getSymName());
  }]>];
  let assemblyFormat = "$state attr-dict `:` type($result)";
}

class Gpt_StoreOp<string mnemonic>
    : Gpt_StateUserOp<mnemonic, [Internal, Primitive, HasDimensionRule, MemoryEffects<[MemWrite]>]>;

def Gpt_WriteOp : Gpt_StoreOp<"write"> {
  let summary = "state = value";
  let arguments = (ins FlatSymbolRefAttr:$state, Gpt_Floats:$value);
  let assemblyFormat = "$state `,` $value attr-dict `:` type($value)";
}

def Gpt_AccumulateOp : Gpt_StoreOp<"accumulate"> {
  let summary = "state += value";
  let description = [{
    With `folded`, the library call that computes the value adds it into the state, so the value is
    never stored. That call must come just before this op, and have no other use.
  }];
  let arguments = (ins FlatSymbolRefAttr:$state, Gpt_Floats:$value, UnitAttr:$folded);
  let assemblyFormat = "$state `,` $value (`folded` $folded^)? attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Gpt_CollectiveOp : Gpt_StateUserOp<"collective",
                                       [Internal, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "One collective over several tensors; see `Collective` in support/contract/Mesh.h";
  let description = [{
    Each input gives a result, or else is written `into` a state, which may alias the input. A
    rank's piece is a contiguous range of elements in row-major order, so only the element counts
    must agree.

    ```mlir
    %w = gpt.collective all_gather over data %shard : (tensor<4x8xf32>) -> tensor<8x8xf32>
    gpt.collective all_reduce over data %g into [@gradient] : (tensor<8xf32>) -> ()
    ```
  }];
  let arguments = (ins Gpt_CollectiveKind:$kind, Gpt_Axes:$axes, Variadic<Gpt_Stored>:$inputs,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$into, OptionalAttr<Gpt_Index>:$peer);
  let results = (outs Variadic<Gpt_Stored>:$results);
  let assemblyFormat = [{
    $kind `over` custom<Axes>($axes) $inputs (`into` $into^)? attr-dict `:` functional-type($inputs, $results)
  }];
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "CollectiveKind":$kind, "Axes":$axes,
                                 "::mlir::ValueRange":$inputs, "::mlir::ArrayAttr":$into), [{
    build($_builder, $_state, types, kind, axes, inputs, into, nullptr);
  }]>];
}

def Gpt_BoundaryOp : Gpt_Op<"boundary", [Internal]> {
  let summary = "Ends one task of a pipeline's stage, and begins the next; see `TaskShape`";
  let description = [{
    The operands are what the task before it sends to another stage. The results are what the next
    task receives. Tasks of other micro-batches run in between.

    ```mlir
    %dy = gpt.boundary backward 0 %y : (tensor<4x64x128xf32>) -> tensor<4x64x128xf32>
    ```
  }];
  let arguments = (ins Gpt_TaskKind:$kind, Gpt_Index:$chunk, Variadic<Gpt_Tensor>:$sent);
  let results = (outs Variadic<Gpt_Tensor>:$received);
  let assemblyFormat = "$kind $chunk $sent attr-dict `:` functional-type($sent, $received)";
}

def Gpt_UpdateOp : Gpt_StateUserOp<"update", [Internal, MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Clips by the global norm, updates the parameters and clears their gradients";
  let description = [{
    The result n is the norm of all the gradients, after they are divided by `lossScale`. Each
    gradient is multiplied by min(1, clip / (n + 1e-6)), unless `clip` is 0. The module's
    `gpt.optimizer` then updates each parameter and its slots, or Muon does if the parameter has
    `matrices`. A parameter's 16-bit copy is refreshed too.

    Only the gradients change if `count` is 0 or n is not finite. If `exposeGradients` is positive,
    each parameter is overwritten with its gradient, for the host to read.
    `gpt-expand-optimizer` turns this op into reads and writes.
  }];
  let arguments = (ins FlatSymbolRefArrayAttr:$parameters, Gpt_Scalar:$count, Gpt_Scalar:$clip,
                       Gpt_Scalar:$exposeGradients, Optional<Gpt_Scalar>:$lossScale);
  let results = (outs Gpt_Scalar:$norm);
  let assemblyFormat = [{
    $parameters `(` $count `,` $clip `,` $exposeGradients `)` (`loss_scale` $lossScale^)? attr-dict
    `:` functional-type(operands, results)
  }];
}
