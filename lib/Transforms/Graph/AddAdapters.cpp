// LoRA as a rewrite of the forward graph:
//
//   y = linear(x, W)   =>   t = linear(dropout(x), A) × scale;  y = linear(x, W) + linear(t, B)
//
// The parts of a packed matrix, such as Q, K and V, stack their As, so x is read once for all of
// them. Their Bs are the blocks of a block-diagonal matrix, whose zeros are not multiplied.
#include "gptc/Transforms/Passes.h"

#include "ChooseAdapters.h"
#include "lib/Transforms/Utils/Projections.h"
#include "lib/Transforms/Utils/Rewrites.h"
#include "support/contract/Adapters.h"

#include <cmath>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_ADDADAPTERS
#include "gptc/Transforms/Passes.h.inc"

namespace {

class Adapter {
public:
  Adapter(const AdaptedMatrix &matrix, const AddAdaptersOptions &options)
      : matrix(matrix), options(options), tensors(this->matrix.weight.getFileTensors()),
        builder(this->matrix.weight.getContext()) {
    gpt::StateOp weight = matrix.weight;
    const gpt::Role role = weight.getRole().value_or(gpt::Role::Replicated);
    const int64_t inputs = weight.getTensorType().getDimSize(1);
    const size_t parts = matrix.adapted.size();
    SmallVector<Attribute> ofA;
    SmallVector<SmallVector<Attribute>> ofB(parts);
    for (auto [index, tensor] : llvm::enumerate(tensors)) {
      if (!matrix.adapted[index % parts])
        continue;
      ofA.push_back(external(tensor, adapterASuffix, options.rank));
      ofB[index % parts].push_back(external(tensor, adapterBSuffix, tensor.getRows()));
    }
    // A is split as the weight's inputs are, and B as its outputs are.
    const std::string module = moduleOfTensor(weight.getSymName());
    a = declare(module + adapterASuffix, ofA, inputs,
                gpt::UniformAttr::get(builder.getContext(),
                                      builder.getF64FloatAttr(1 / std::sqrt(inputs)),
                                      /*logarithm=*/false),
                role == gpt::Role::Row ? role : gpt::Role::Replicated);
    for (auto [part, externals] : llvm::enumerate(ofB))
      if (!externals.empty())
        bs.push_back(declare(
            module + (parts > 1 ? "." + std::to_string(part) : "") + adapterBSuffix, externals,
            options.rank, gpt::FillAttr::get(builder.getContext(), builder.getF64FloatAttr(0)),
            role == gpt::Role::Column ? role : gpt::Role::Replicated));
  }

  /// A GEMM can add one tensor to its product at no cost. The frozen GEMM adds the adapters' result
  /// if it can, since it has the arithmetic to hide the reading. If it adds a bias already, or if
  /// only some parts have adapters, each B's GEMM adds its part of the frozen product instead.
  void addTo(Operation *projection) {
    auto linear = dyn_cast<gpt::LinearOp>(projection);
    const bool byParts = (linear && linear.getBias()) || bs.size() < matrix.adapted.size();
    const SmallVector<OpOperand *> uses =
        llvm::to_vector(llvm::make_pointer_range(projection->getUses()));
    builder.setOrigin(gpt::Phase::Forward, "lora", gpt::originOf(projection).getLayer());
    builder.setInsertionPoint(byParts ? projection->getNextNode() : projection);
    gpt::ExprBuilder b(builder, projection->getLoc());

    const gpt::Expr frozen = b(projection->getResult(0));
    const int64_t last = gpt::typeOf(frozen).getRank() - 1;
    gpt::Expr narrow =
        project(projection, dropOut(b(projection->getOperand(0)), projection), a, 'a');
    if (options.scale != 1)
      narrow = narrow * options.scale;
    const auto narrows = narrow.split(last, SmallVector<int64_t>(bs.size(), options.rank));
    SmallVector<Value> pieces;
    if (byParts)
      llvm::append_range(pieces, frozen.split(last, partSizes()));
    size_t next = 0;
    for (auto [part, adapted] : llvm::enumerate(matrix.adapted)) {
      if (!adapted)
        continue;
      const gpt::Expr update = project(projection, narrows[next], bs[next], 'b');
      ++next;
      if (byParts)
        pieces[part] = b(pieces[part]) + update;
      else
        pieces.push_back(update);
    }
    gpt::Expr result = b.concat(pieces, last);
    if (!byParts) {
      builder.setInsertionPointAfter(projection);
      result = frozen + result;
    }
    for (OpOperand *use : uses)
      use->set(result);
  }

private:
  Attribute external(gpt::ExternalAttr tensor, StringRef suffix, int64_t rows) {
    return gpt::ExternalAttr::get(builder.getContext(),
                                  moduleOfTensor(tensor.getName()) + suffix.str(), rows, false);
  }

  /// Adapters follow all other parameters, which so keep their random initial values.
  gpt::StateOp declare(const Twine &name, ArrayRef<Attribute> externals, int64_t columns,
                       Attribute init, gpt::Role role) {
    int64_t rows = 0;
    for (const Attribute each : externals)
      rows += cast<gpt::ExternalAttr>(each).getRows();
    gpt::StateOp state =
        declareState(matrix.weight->getParentOfType<ModuleOp>(), gpt::Kind::Parameter, name,
                     RankedTensorType::get({rows, columns}, builder.getF32Type()));
    state->setLoc(matrix.weight.getLoc());
    state.setInitAttr(init);
    state.setRole(role);
    state.setExternalsAttr(builder.getArrayAttr(externals));
    return state;
  }

  SmallVector<int64_t> partSizes() const {
    return llvm::map_to_vector(ArrayRef(tensors).take_front(matrix.adapted.size()),
                               [](gpt::ExternalAttr tensor) { return tensor.getRows(); });
  }

  /// A projection of the same kind as `like`, by another weight.
  gpt::Expr project(Operation *like, gpt::Expr x, gpt::StateOp weight, char factor) {
    const StringRef name = gpt::gemmNameOf(like->getLoc());
    gpt::ExprBuilder b(
        builder,
        gpt::withGemmName(like->getLoc(),
                          (name + (name.empty() ? "lora_" : "_lora_") + Twine(factor)).str()));
    const Type type = gpt::withColumns(x, weight.getTensorType().getDimSize(0) / matrix.copies);
    const Value read = b.make<gpt::ReadOp>(weight);
    auto grouped = dyn_cast<gpt::GroupedLinearOp>(like);
    return x.getBuilder()(
        grouped ? b.make<gpt::GroupedLinearOp>(type, x, read, grouped.getCounts(), Value())
                : b.make<gpt::LinearOp>(type, x, read, Value()));
  }

  /// The order of the experts' rows changes with the micro-batch, so their mask is drawn for the
  /// tokens, and dispatched as they are.
  gpt::Expr dropOut(gpt::Expr x, Operation *projection) {
    if (options.dropout == 0)
      return x;
    gpt::ExprBuilder &b = x.getBuilder();
    const auto drop = [&](Value input) {
      return b.make<gpt::DropoutOp>(input.getType(), input, Value(),
                                    builder.getF64FloatAttr(options.dropout), nullptr, nullptr);
    };
    auto grouped = dyn_cast<gpt::GroupedLinearOp>(projection);
    if (!grouped)
      return drop(x);
    const ArrayRef<int64_t> shape = gpt::shapeOf(x);
    const Value mask = drop(b.filled(gpt::typeOf(x).clone({shape[0], shape[1], shape[3]}), 1));
    const Value order = grouped.getCounts().getDefiningOp<gpt::SortChoicesOp>().getOrder();
    return x * b.make<gpt::DispatchOp>(x.getType(), mask, order, Value());
  }

  AdaptedMatrix matrix;
  const AddAdaptersOptions &options;
  SmallVector<gpt::ExternalAttr> tensors;
  gpt::OriginBuilder builder;
  gpt::StateOp a;
  SmallVector<gpt::StateOp> bs; ///< One for each part that has an adapter.
};

struct AddAdapters : impl::AddAdaptersBase<AddAdapters> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (rank < 1 || !std::isfinite(scale) || !gpt::isRate(dropout) ||
        !module->hasAttr(gpt::tracksOriginsAttrName)) {
      module.emitError(
          "expected a positive rank, a scale, a dropout rate below 1, and an unrolled graph");
      return signalPassFailure();
    }
    const AddAdaptersOptions options{
        rank, scale, dropout, llvm::to_vector(targets), llvm::to_vector(modulesToSave), checkNames};
    const auto matrices = chooseAdapters(module, options);
    if (failed(matrices))
      return signalPassFailure();
    for (const AdaptedMatrix &matrix : *matrices) {
      Adapter adapter(matrix, options);
      for (Operation *projection : matrix.projections)
        adapter.addTo(projection);
    }
  }
};

} // namespace
} // namespace gptc
