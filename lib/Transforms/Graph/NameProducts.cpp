// Names each projection after its weight. The name is stored in the op's location, so the gradient
// GEMMs, and every copy that a later pass makes, inherit it.
#include "gptc/Transforms/Passes.h"

#include "gptc/Dialect/Gpt/Origin.h"
#include "lib/Transforms/Utils/Projections.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_NAMEPRODUCTS
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// Maps the names that published models use for one projection to a single word.
StringRef usualWord(StringRef word, bool inAttention) {
  return llvm::StringSwitch<StringRef>(word)
      .Case("self_attn", "attn")
      .Case("block_sparse_moe", "mlp")
      .Cases({"c_attn", "qkv_proj"}, "qkv")
      .Cases({"c_fc", "gate_up_proj", "w13"}, "up")
      .Cases({"o_proj", "c_proj", "down_proj", "w2"}, inAttention ? "out" : "down")
      .Default(word);
}

/// "h.{layer}.mlp.c_fc.weight" gives "mlp_up". Layers share a name, as they share kernels.
std::string nameAfter(gpt::StateOp weight, const Projections &projections) {
  if (weight.getRole() == gpt::Role::Vocabulary || projections.heads.contains(weight))
    return gpt::headGemmName.str();
  SmallVector<StringRef> words;
  for (const StringRef word : llvm::split(weight.getSymName(), '.')) {
    if (word == gpt::StateOp::layerPlaceholder)
      words.clear();
    else if (word != "weight" && !word.contains('{') && !llvm::all_of(word, llvm::isDigit))
      words.push_back(usualWord(word, llvm::is_contained(words, "attn")));
  }
  std::string name = llvm::join(ArrayRef(words).take_back(2), "_");
  std::ranges::replace_if(name, [](char each) { return !llvm::isAlnum(each); }, '_');
  // Later passes know the head by its name.
  return name == gpt::headGemmName ? name + "_projection" : name;
}

struct NameProducts : impl::NameProductsBase<NameProducts> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    const Projections projections(getOperation());
    getOperation().walk([&](Operation *op) {
      auto read = op->hasTrait<gpt::MatmulLike>() ? op->getOperand(1).getDefiningOp<gpt::ReadOp>()
                                                  : nullptr;
      if (!read)
        return;
      if (const std::string name =
              nameAfter(symbols.lookup<gpt::StateOp>(read.getState()), projections);
          !name.empty())
        op->setLoc(gpt::withGemmName(op->getLoc(), name));
    });
  }
};

} // namespace
} // namespace gptc
