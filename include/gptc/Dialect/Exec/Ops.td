// The exec dialect: buffers, the launches that use them, and the kernels that they launch.
#ifndef GPTC_EXEC_OPS
#define GPTC_EXEC_OPS

include "gptc/Dialect/Exec/Interfaces.td"
include "gptc/Dialect/Gpt/Enums.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributes.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Exec_Dialect : Dialect {
  let name = "exec";
  let cppNamespace = "::gptc::exec";
  let summary = "Kernels, buffers and launches";
  let description = [{
    An entry point is a straight line of launches over one-dimensional buffers. Everything that
    the emitter prints has been decided here.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Exec_Started : TypeDef<Exec_Dialect, "Started"> {
  let mnemonic = "started";
  let summary = "a launch that may still be under way";
}

class Exec_Op<string mnemonic, list<Trait> traits = []> : Op<Exec_Dialect, mnemonic, traits>;

def Exec_Buffer : MemRefRankOf<[F32, BF16, F16, I32, F8E4M3FN, F8E5M2], [1]>;
def Exec_Number : AnyTypeOf<[F32, I32]>;
def Exec_Count : ConfinedAttr<I64Attr, [IntPositive]>;
def Exec_Half : TypeAttrOf<AnyTypeOf<[BF16, F16]>>;
def Exec_Offset : ConfinedAttr<I64Attr, [IntNonNegative]>;
def Exec_Stride : DefaultValuedOptionalAttr<Exec_Offset, "0">;
def Exec_Float : TypeAttrOf<AnyTypeOf<[F32, BF16, F16]>>;
def Exec_AnyFloat : TypeAttrOf<AnyTypeOf<[F32, BF16, F16, F8E4M3FN, F8E5M2]>>;

def Exec_AllocOp : Exec_Op<"alloc", [MemoryEffects<[MemAlloc]>]> {
  let summary = "A scratch buffer, which lives from the first launch that uses it to the last";
  let description = [{
    `arena` is the byte offset that packing gives it, on the device or `host`. In a pipeline, a
    buffer that outlives a task is in the `slot_of` a chunk, and `arena` is its place in slot 0.
  }];
  let arguments = (ins OptionalAttr<Exec_Offset>:$arena, UnitAttr:$host,
                       OptionalAttr<Exec_Offset>:$slot_of);
  let results = (outs Exec_Buffer:$buffer);
  let assemblyFormat =
      "(`host` $host^)? (`arena` $arena^)? (`slot_of` $slot_of^)? attr-dict `:` type($buffer)";
}

def Exec_StateOp : Exec_Op<"state", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The memory of a `gpt.state`";
  let arguments = (ins FlatSymbolRefAttr:$state);
  let results = (outs Exec_Buffer:$buffer);
  let assemblyFormat = "$state attr-dict `:` type($buffer)";
}

def Exec_ViewOp : Exec_Op<"view", [Pure, SameOperandsAndResultElementType]> {
  let summary = "A range of a buffer's elements, which must lie inside it";
  let arguments = (ins Exec_Buffer:$source, Exec_Offset:$offset);
  let results = (outs Exec_Buffer:$buffer);
  let assemblyFormat = "$source `[` $offset `]` attr-dict `:` type($source) `to` type($buffer)";
  let hasVerifier = 1;
}

def HasOrigin : NativeOpTrait<"HasOrigin"> { let cppNamespace = "::gptc::gpt"; }

def Exec_LaunchOp : Exec_Op<"launch", [AttrSizedOperandSegments, HasOrigin,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    The launch reads nothing outside its inputs and outputs, and writes nothing outside its outputs
    and workspace. A generated kernel's arguments are the inputs, the outputs and the immediates.

    ```mlir
    exec.launch @exp rows 8 ins(%x : memref<1024xf32>) outs(%y : memref<1024xf32>)
    ```

    A launch with a result is asynchronous: it starts after the launches before it, and overlaps
    later launches until its `exec.done`. Scheduling gives this form to every collective, transfer
    and host kernel.
  }];
  let results = (outs Optional<Exec_Started>:$started);
  let arguments = (ins FlatSymbolRefAttr:$kernel, Exec_Count:$rows, Variadic<Exec_Buffer>:$inputs,
                       Variadic<Exec_Buffer>:$outputs, Optional<Exec_Buffer>:$workspace,
                       OptionalAttr<TypedArrayAttrBase<AnyAttrOf<[I32Attr, F32Attr]>,
                                                       "32-bit scalars">>:$immediates);
  let assemblyFormat = [{
    $kernel `rows` $rows (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    (`outs` `(` $outputs^ `:` type($outputs) `)`)?
    (`workspace` `(` $workspace^ `:` type($workspace) `)`)? (`with` $immediates^)?
    (`->` qualified(type($started))^)? attr-dict
  }];
}

def Exec_DoneOp : Exec_Op<"done"> {
  let summary = "Makes later launches wait for an asynchronous launch to finish";
  let arguments = (ins Exec_Started:$started);
  let assemblyFormat = "$started attr-dict";
  let extraClassDeclaration = "LaunchOp getLaunch();";
}

// `methods` lists the `KernelDefinition` methods whose defaults the op overrides.
class Exec_DefinitionOp<string mnemonic, list<string> methods = [], list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [Symbol, DeclareOpInterfaceMethods<KernelDefinition, methods>,
                                  HasParent<"::mlir::ModuleOp">]> {
  let assemblyFormat = "$sym_name attr-dict";
}

// A kernel of the runtime's library. Its attributes are the fields of `shape`; see Shapes.h.
class Exec_LibraryOp<string mnemonic, string shape, list<string> methods = []>
    : Exec_DefinitionOp<mnemonic, methods> {
  code moreDeclarations = "";
  let extraClassDeclaration =
      shape # " getShape() { return readShape<" # shape # ">(*this); }\n" # moreDeclarations;
}

def Exec_MatmulOp
    : Exec_LibraryOp<"matmul", "MatmulShape", ["getWorkspaceBytes", "overwrites", "getArithmetic"]> {
  let summary = "A matrix product; see `MatmulShape`";
  let description = [{
    `epilogue` names an earlier `exec.kernel` that also runs in each launch; see `EpilogueShape`.
    `epilogue_operands` has the types of that kernel's buffers after the product. With `cutlass`,
    CUTLASS's GEMM is among the candidates.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$m, Exec_Count:$n, Exec_Count:$k,
                       UnitAttr:$transpose_a, UnitAttr:$transpose_b, Exec_Offset:$stride_a,
                       Exec_Offset:$stride_b, Exec_Offset:$stride_c, UnitAttr:$bias,
                       UnitAttr:$accumulate, Exec_AnyFloat:$input, Exec_Float:$output, UnitAttr:$tf32,
                       Exec_Stride:$stride_bias, OptionalAttr<FlatSymbolRefAttr>:$epilogue,
                       OptionalAttr<TypeArrayAttr>:$epilogue_operands, UnitAttr:$cutlass);
  let moreDeclarations = [{
    /// Null if there is no epilogue.
    KernelOp findEpilogue();
    /// As `getWork`, without any epilogue.
    Work getProductWork();
  }];
  let hasVerifier = 1;
}

def Exec_QuantizeOp : Exec_LibraryOp<"quantize", "QuantizeShape", ["overwrites"]> {
  let summary = "Casts a matrix to FP8, or transposes one; see `QuantizeShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$columns, Exec_Count:$stride,
                       Exec_AnyFloat:$input, Exec_AnyFloat:$output, UnitAttr:$straight,
                       UnitAttr:$transposed);
}

def Exec_DequantizeOp : Exec_LibraryOp<"dequantize", "DequantizeShape", ["overwrites"]> {
  let summary = "Expands packed rows of NF4 weights; see `DequantizeShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$packs, Exec_Offset:$first,
                       Exec_Count:$columns, UnitAttr:$doubly, Exec_AnyFloat:$type);
}

def Exec_AttentionOp
    : Exec_LibraryOp<"attention", "AttentionShape", ["getWorkspaceBytes", "getArithmetic"]> {
  let summary = "Tiled attention; see `AttentionShape`";
  let description = [{
    `flash` is not a field of the shape. It says that every row is aligned for tensor cores, and
    selects the kernel that uses them.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$sequence, Exec_Count:$heads,
                       Exec_Count:$key_heads, Exec_Count:$head_size, F32Attr:$scale,
                       F32Attr:$dropout, UnitAttr:$backward, Exec_Offset:$stride_q,
                       Exec_Offset:$stride_k, Exec_Offset:$stride_v, Exec_Offset:$stride_o,
                       Exec_Stride:$stride_grad_o, Exec_Stride:$stride_grad_q,
                       Exec_Stride:$stride_grad_k, Exec_Stride:$stride_grad_v, Exec_Float:$type,
                       UnitAttr:$cudnn, DefaultValuedOptionalAttr<Exec_Count, "1">:$head_parts,
                       UnitAttr:$atomic, UnitAttr:$documents, Exec_Count:$value_size,
                       DefaultValuedOptionalAttr<Exec_Offset, "0">:$window,
                       DefaultValuedOptionalAttr<F32Attr, "0.0">:$softcap, UnitAttr:$sinks,
                       UnitAttr:$flash);
  let moreDeclarations = [{
    /// Sets `cudnn` and `atomic` for a GPU of compute capability `sm`, once `flash` is known.
    void configureLibrary(bool allowed, bool deterministic, int sm);
  }];
  let hasVerifier = 1;
}

def Exec_CachedAttentionOp : Exec_LibraryOp<"cached_attention", "CachedAttentionShape",
                                            ["getWorkspaceBytes", "getArithmetic"]> {
  let summary = "Attention over a key-value cache; see `CachedAttentionShape`";
  let description = [{ `flash` is as in `exec.attention`. }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$queries, Exec_Count:$capacity,
                       Exec_Count:$heads, Exec_Count:$key_heads, Exec_Count:$head_size,
                       F32Attr:$scale, Exec_Offset:$stride_q, Exec_Offset:$stride_k,
                       Exec_Offset:$stride_v, Exec_Offset:$stride_o, Exec_Float:$type,
                       Exec_Count:$value_size, DefaultValuedOptionalAttr<Exec_Offset, "0">:$window,
                       DefaultValuedOptionalAttr<F32Attr, "0.0">:$softcap, UnitAttr:$sinks,
                       UnitAttr:$flash);
}

def Exec_CausalConvOp : Exec_LibraryOp<"causal_conv", "CausalConvShape", ["getWorkspaceBytes"]> {
  let summary = "A causal convolution, or one of its gradients; see `CausalConvShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$sequence, Exec_Count:$channels,
                       Exec_Count:$taps, Exec_Offset:$stride_x, Exec_Offset:$stride_y,
                       UnitAttr:$input_gradient, UnitAttr:$weight_gradient, UnitAttr:$documents,
                       UnitAttr:$cached, Exec_Float:$type);
  let hasVerifier = 1;
}

def Exec_GatedDeltaRuleOp : Exec_LibraryOp<"gated_delta_rule", "GatedDeltaRuleShape",
                                           ["getWorkspaceBytes", "getArithmetic"]> {
  let summary = "The gated delta rule, in chunks; see `GatedDeltaRuleShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$sequence, Exec_Count:$heads,
                       Exec_Count:$key_heads, Exec_Count:$key_size, Exec_Count:$value_size,
                       Exec_Offset:$stride_q, Exec_Offset:$stride_k, Exec_Offset:$stride_v,
                       Exec_Offset:$stride_o, Exec_Stride:$stride_grad_q,
                       Exec_Stride:$stride_grad_k, Exec_Stride:$stride_grad_v, UnitAttr:$backward,
                       UnitAttr:$documents, UnitAttr:$cached, Exec_Float:$type);
  let hasVerifier = 1;
}

def Exec_ScatterOp : Exec_LibraryOp<"scatter", "ScatterShape", ["getWorkspaceBytes"]> {
  let summary = "Adds rows into a table; see `ScatterShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$table_rows, Exec_Count:$columns,
                       Exec_Count:$stride_values,
                       DefaultValuedOptionalAttr<I64Attr, "-1">:$skipped_id, Exec_Float:$values,
                       UnitAttr:$split);
}

def Exec_SortOp : Exec_LibraryOp<"sort", "SortShape", ["getWorkspaceBytes"]> {
  let summary = "Sorts choices by their experts; see `SortShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$experts, Exec_Count:$choices,
                       UnitAttr:$drops_last);
}

def Exec_GroupedMatmulOp : Exec_LibraryOp<"grouped_matmul", "GroupedMatmulShape",
                                          ["getWorkspaceBytes", "overwrites", "getArithmetic"]> {
  let summary = "A GEMM for each expert; see `GroupedMatmulShape`";
  let description = [{ With `cutlass`, CUTLASS's GEMM is among the candidates. }];
  let arguments = (ins SymbolNameAttr:$sym_name, Gpt_GroupedForm:$form, Exec_Count:$experts,
                       Exec_Count:$outputs, Exec_Count:$inputs, Exec_Count:$stride_x,
                       Exec_Count:$stride_y, UnitAttr:$bias, UnitAttr:$accumulate,
                       Exec_Float:$type, UnitAttr:$cutlass);
  let assemblyFormat = "$sym_name $form attr-dict";
}

def Exec_GroupedSumOp : Exec_LibraryOp<"grouped_sum", "GroupedSumShape"> {
  let summary = "Sums each expert's rows; see `GroupedSumShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$experts, Exec_Count:$columns,
                       Exec_Count:$stride, UnitAttr:$accumulate, Exec_Float:$type);
}

def Exec_CollectiveOp : Exec_LibraryOp<"collective", "CollectiveShape", ["overwrites"]> {
  let summary = "A collective from each input to the matching output; see `CollectiveShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Gpt_CollectiveKind:$kind, Gpt_Axes:$axes,
                       TypeAttrOf<AnyTypeOf<[F32, BF16, F16, I32, F8E4M3FN]>>:$type,
                       Exec_Stride:$peer);
  let assemblyFormat = "$sym_name $kind `over` custom<Axes>($axes) `of` $type attr-dict";
}

def Exec_BoundaryOp : Exec_LibraryOp<"boundary", "TaskShape", ["overwrites"]> {
  let summary = "Ends one task of a pipeline's stage, and begins the next; see `TaskShape`";
  let arguments = (ins SymbolNameAttr:$sym_name, Gpt_TaskKind:$kind, Exec_Offset:$chunk);
  let assemblyFormat = "$sym_name $kind $chunk attr-dict";
}

def Exec_TransferOp : Exec_DefinitionOp<"transfer"> {
  let summary = "Copies each input to the matching output, to the device or `to_host`";
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$to_host);
  let assemblyFormat = "$sym_name (`to_host` $to_host^)? attr-dict";
}

def Exec_KernelOp : Exec_DefinitionOp<"kernel", ["getWorkspaceBytes", "overwrites"],
                                      [IsolatedFromAbove, SingleBlock, NoTerminator]> {
  let summary = "A generated kernel over rows by `columns`";
  let description = [{
    The region computes one element with scalar ops. Once staged, it computes one row instead, and
    whatever varies along the row is inside an `exec.sweep`. Under CUDA, `team` gives the number of
    threads per row and of vector lanes per thread, and `fast` lets sweeps use approximate `exp` and
    division. `registers` limits the registers per thread; without it, nvcc chooses. A `host` kernel
    runs on the host's threads instead, and all its buffers are in host memory.

    A kernel with `product_parts` is the epilogue of an `exec.matmul`, and is not launched itself.
    Its first argument is the product. Its other attributes are those of `EpilogueShape`.

    ```mlir
    exec.kernel @exp columns 128 {
    ^bb0(%x: memref<?xf32>, %y: memref<?xf32>):
      %0 = exec.load %x[affine_map<(r, c) -> (r * 128 + c)>] : memref<?xf32> -> f32
      %1 = math.exp %0 : f32
      exec.store %1, %y[affine_map<(r, c) -> (r * 128 + c)>] : f32, memref<?xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Exec_Count:$columns,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$team,
                       UnitAttr:$fast, UnitAttr:$host, OptionalAttr<Exec_Count>:$registers,
                       OptionalAttr<Exec_Count>:$product_parts, UnitAttr:$keeps_product,
                       UnitAttr:$tanh_gelu);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name (`host` $host^)? `columns` $columns (`team` $team^)? (`fast` $fast^)?
    (`registers` $registers^)? $region attr-dict
  }];
  let extraClassDeclaration = [{
    /// The kernel's sums over rows, in the order of their outputs.
    ::llvm::SmallVector<SumRowsOp, 4> getSums();
    /// Requires `product_parts`.
    EpilogueShape getEpilogueShape();
    /// As `getWork`, given each buffer's size. A buffer of size 0 is not counted.
    Work getWork(int64_t rows, ::llvm::ArrayRef<int64_t> bufferBytes);
  }];
}

def Exec_LoadOp : Exec_Op<"load", [Pure]> {
  let summary = "Loads an element as f32 or i32";
  let description = [{
    The map takes the row and the column, and `index`, if there is one, as its symbol. It either
    ignores the column or adds it once. All loads see the buffers as they were at the launch,
    except those that staging adds to read back a stored value. Under CUDA, a kernel's `held` loads
    all read one row, which is fetched once and kept on the chip.
  }];
  let arguments = (ins Exec_Buffer:$buffer, AffineMapAttr:$map, Optional<I32>:$index,
                       UnitAttr:$held);
  let results = (outs Exec_Number:$result);
  let assemblyFormat =
      "$buffer `[` $map (`,` $index^)? `]` attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Exec_StoreOp : Exec_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Rounds a value to the buffer's type and stores it, with a map as in `exec.load`";
  let arguments = (ins Exec_Number:$value, Exec_Buffer:$buffer, AffineMapAttr:$map);
  let assemblyFormat =
      "$value `,` $buffer `[` $map `]` attr-dict `:` type($value) `,` type($buffer)";
  let hasVerifier = 1;
}

def Exec_RoundOp : Exec_Op<"round", [Pure]> {
  let summary = "The value that storing and loading in a 16-bit type would give";
  let arguments = (ins F32:$value, Exec_Half:$half);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `to` $half attr-dict";
}

def Exec_ExpectOp : Exec_Op<"expect", [Pure, HasParent<"KernelOp">]> {
  let summary = "A row's `value`, which nearly always equals `guess`";
  let arguments = (ins F32:$value, F32:$guess);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `is` $guess attr-dict";
}

def Exec_IndexOp : Exec_Op<"index", [Pure]> {
  let summary = "The column index, or a function of the row index";
  let arguments = (ins AffineMapAttr:$map);
  let results = (outs I32:$result);
  let assemblyFormat = "$map attr-dict";
  let hasVerifier = 1;
}

def Exec_IsColumnOp : Exec_Op<"is_column", [Pure, HasParent<"SweepOp">]> {
  let summary = "Whether the column index equals a per-row value";
  let description = [{
    Under CUDA, only the thread that owns that column compares. Every `exec.is_column` in a sweep
    must take the same value.
  }];
  let arguments = (ins Exec_Number:$column);
  let results = (outs I1:$result);
  let assemblyFormat = "$column attr-dict `:` type($column)";
}

def Exec_RowKeyOp : Exec_Op<"row_key", [Pure]> {
  let summary = "The row's random key; see `rowKey`, and for `slice` see `RandomSlice`";
  let arguments = (ins MemRefRankOf<[I32], [1]>:$key, I32:$site, Exec_Count:$rows_per_sample,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayMinCt<4>]>>:$slice);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $key `,` $site `rows_per_sample` $rows_per_sample (`slice` $slice^)? attr-dict `:` type($key)
  }];
}

def Exec_UniformOp : Exec_Op<"uniform", [Pure]> {
  let summary = "A uniform random value for the column, from a row's key";
  let arguments = (ins I64:$key);
  let results = (outs F32:$result);
  let assemblyFormat = "$key attr-dict";
}

def Exec_ReduceOp : Exec_Op<"reduce", [Pure, HasParent<"KernelOp">]> {
  let summary = "A value's sum, its log-sum-exp or its maximum, along the row";
  let arguments = (ins F32:$value, UnitAttr:$log_sum_exp, UnitAttr:$max);
  let results = (outs F32:$result);
  let assemblyFormat = "(`log_sum_exp` $log_sum_exp^)? (`max` $max^)? $value attr-dict";
}

def Exec_SumRowsOp : Exec_Op<"sum_rows", [MemoryEffects<[MemWrite]>]> {
  let summary = "Sums a value over all rows into an output, for each column or once";
  let description = [{ These outputs come after the kernel's other ones. }];
  let arguments = (ins F32:$value, MemRefRankOf<[F32], [1]>:$buffer, UnitAttr:$per_column,
                       UnitAttr:$accumulate);
  let assemblyFormat = "$value `into` $buffer attr-dict `:` type($buffer)";
  let extraClassDeclaration = "RowSum getShape();";
}

def Exec_SweepOp : Exec_Op<"sweep", [RecursiveMemoryEffects, SingleBlock, HasParent<"KernelOp">]> {
  let summary = "One pass over the row's columns";
  let description = [{
    Each result reduces a yielded value along the row: by log-sum-exp where `log_sum_exp` is true,
    to its maximum where `max` is, and otherwise by sum.
  }];
  let arguments = (ins DenseBoolArrayAttr:$log_sum_exp, OptionalAttr<DenseBoolArrayAttr>:$max);
  let results = (outs Variadic<F32>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$log_sum_exp (`max` $max^)? (`->` type($results)^)? $region attr-dict";
  let hasRegionVerifier = 1;
}

def Exec_YieldOp : Exec_Op<"yield", [Pure, Terminator, HasParent<"SweepOp">]> {
  let summary = "Ends a sweep with the values to reduce";
  let arguments = (ins Variadic<F32>:$values);
  let assemblyFormat = "$values attr-dict";
}

#endif
