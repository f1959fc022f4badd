// The layers that model families are written in.
#pragma once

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

class ModelBuilder {
public:
  /// In weights files, every name except the head's starts with `prefix`, which may be omitted.
  ModelBuilder(mlir::ModuleOp module, CompileConfig config, llvm::StringRef prefix);

  gpt::Expr tokens() { return b(forward.getArgument(0)); }
  /// With `data.mask_documents`, positions restart in each document, here and in `rotaryTable`.
  gpt::Expr positions();
  gpt::RotaryTableOp rotaryTable(llvm::ArrayRef<float> frequencies);
  gpt::StateOp table(const std::string &name, int64_t rows, gpt::Role role,
                     std::optional<double> ownDeviation = {}, std::optional<int64_t> padding = {});
  gpt::Expr lookUp(gpt::StateOp table, gpt::Expr ids, std::optional<int64_t> padding = {});
  gpt::Expr project(gpt::Expr x, const Projection &projection);
  /// A parameter filled with `value`.
  gpt::Expr vector(const std::string &name, int64_t size, double value,
                   gpt::Role role = gpt::Role::Replicated);
  gpt::Expr dropout(gpt::Expr x, double rate);
  /// Queries, keys or values as [batch, sequence, heads, size].
  gpt::Expr splitHeads(gpt::Expr x, int64_t size) const;
  /// Attention, with its heads joined again.
  gpt::Expr attend(llvm::ArrayRef<gpt::Expr> queryKeyValue, double scale, double dropout);
  /// Applies `block` once for each layer. Its parameters' names contain "{layer}". The `carried`
  /// values also pass from layer to layer, and `block` may change them.
  gpt::Expr repeat(gpt::Expr x, llvm::function_ref<gpt::Expr(gpt::Expr)> block,
                   llvm::MutableArrayRef<gpt::Expr> carried = {});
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
  mlir::Attribute normal(double deviation, int64_t byDepthFrom = -1, int64_t zeroRow = -1);
  mlir::Attribute fill(double value);

  mlir::ModuleOp module;
  std::string prefix;
  mlir::OpBuilder builder;
  mlir::func::FuncOp forward;
  mlir::Value documentStarts; ///< Null without `data.mask_documents`.

public:
  gpt::ExprBuilder b;
};

void buildGpt2(mlir::ModuleOp module, CompileConfig config);
void buildLlama(mlir::ModuleOp module, CompileConfig config);
void buildOlmo2(mlir::ModuleOp module, CompileConfig config);
void buildQwen2(mlir::ModuleOp module, CompileConfig config);
void buildQwen3(mlir::ModuleOp module, CompileConfig config);

} // namespace gptc
