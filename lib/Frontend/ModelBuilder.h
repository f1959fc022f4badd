// The layers that model families are written in.
#pragma once

#include "RotaryFrequencies.h"
#include "gptc/Dialect/Gpt/Expr.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "support/config/CompileConfig.h"

namespace gptc {

/// A projection. Names are Hugging Face's, without the family's prefix and without ".weight".
struct Projection {
  struct Part {
    std::string name;
    int64_t outputs;
  };
  /// Several parts are stored as one matrix, named `fusedName`, so that they take one GEMM.
  llvm::SmallVector<Part> parts;
  gpt::Role role;
  bool bias;
  double deviation;
  bool transposedInFiles = false;
  std::string fusedName = {}; // NOLINT(readability-redundant-member-init): lets callers omit it.
  /// If set, each expert has its own projection, and this holds each expert's row count. Names then
  /// contain "{expert}.".
  mlir::Value counts = nullptr;
  int64_t byDepthFrom = -1; ///< See `NormalAttr`.
};

/// The attributes and sinks of `gpt.attention`. A 0 leaves one out.
struct AttentionOptions {
  double scale, dropout;
  int64_t window = 0;
  double softcap = 0;
  mlir::Value sinks = nullptr;
};

class ModelBuilder {
public:
  /// In weights files, every name except the head's starts with `prefix`, which may be omitted.
  ModelBuilder(mlir::ModuleOp module, CompileConfig config, llvm::StringRef prefix);

  gpt::Expr tokens() { return b(forward.getArgument(0)); }
  /// With `data.mask_documents`, positions restart in each document, here and in `rotaryTable`.
  gpt::Expr positions();
  gpt::RotaryTableOp rotaryTable(const RotaryFrequencies &frequencies);
  gpt::Expr rotate(gpt::Expr heads, gpt::RotaryTableOp table);
  /// Null without `data.mask_documents`.
  mlir::Value documents() const { return documentStarts; }
  gpt::StateOp table(const std::string &name, int64_t rows, gpt::Role role,
                     std::optional<double> ownDeviation = {}, std::optional<int64_t> padding = {});
  gpt::Expr lookUp(gpt::StateOp table, gpt::Expr ids, std::optional<int64_t> padding = {});
  gpt::Expr project(gpt::Expr x, const Projection &projection);
  /// A parameter filled with `value`.
  gpt::Expr vector(const std::string &name, int64_t size, double value,
                   gpt::Role role = gpt::Role::Replicated);
  gpt::Expr parameter(const std::string &name, llvm::ArrayRef<int64_t> shape, mlir::Attribute init,
                      gpt::Role role);
  mlir::Attribute normal(double deviation, int64_t byDepthFrom = -1, int64_t zeroRow = -1);
  gpt::Expr layerNorm(gpt::Expr x, const std::string &name, bool bias);
  /// The GELU that `model.activation_function` names.
  gpt::Expr gelu(gpt::Expr x);
  gpt::Expr dropout(gpt::Expr x, double rate);
  /// Queries, keys or values as [batch, sequence, heads, size].
  gpt::Expr splitHeads(gpt::Expr x, int64_t size) const;
  gpt::Expr joinHeads(gpt::Expr heads) const;
  gpt::Expr attend(llvm::ArrayRef<gpt::Expr> queryKeyValue, const AttentionOptions &options);

  /// Builds a layer of one kind. Its parameters' names contain "{layer}".
  using Block = llvm::function_ref<gpt::Expr(gpt::Expr x, int64_t kind)>;
  /// Applies the layers. `kinds` gives each one's kind, from 0 up, or is empty if all are alike.
  /// The `carried` values also pass from layer to layer, and `block` may change them.
  gpt::Expr repeat(gpt::Expr x, Block block, llvm::ArrayRef<int64_t> kinds,
                   llvm::MutableArrayRef<gpt::Expr> carried);
  /// A matrix that is replicated on every tensor rank.
  gpt::Expr matrix(const std::string &name, int64_t rows) {
    return b.make<gpt::ReadOp>(table(name, rows, gpt::Role::Replicated));
  }

  /// Ends the graph with the head, which is `embedding` if the two are tied, and the loss.
  /// `ignored` are tensors that weights files may hold and the model does not need.
  void finish(gpt::Expr x, gpt::StateOp embedding, llvm::SmallVector<llvm::StringRef> ignored,
              std::optional<double> headDeviation = {});

  const CompileConfig config;
  const int64_t width, sequence, layers;
  const double deviation;

private:
  gpt::StateOp declare(const std::string &name, llvm::ArrayRef<int64_t> shape, mlir::Attribute init,
                       gpt::Role role, llvm::ArrayRef<mlir::Attribute> externals);
  mlir::Attribute external(const std::string &name, int64_t rows, bool transposed = false);
  mlir::Attribute fill(double value);

  mlir::ModuleOp module;
  std::string prefix;
  mlir::OpBuilder builder;
  mlir::func::FuncOp forward;
  mlir::Value documentStarts;

public:
  gpt::ExprBuilder b;
};

} // namespace gptc
