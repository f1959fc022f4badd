// Prints a family's graph with names for its values and its activations' types.
#include "gptc/Dialect/Gpt/Ops.h"
#include "gptc/Frontend/Frontend.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;

namespace gptc {

namespace {

constexpr StringLiteral preface = "// A forward graph. Edit it, and train it with \"model\": "
                                  "{\"graph\": FILE}; gptc derives the\n"
                                  "// backward pass, the kernels, the sharding and the memory "
                                  "plan. `?` is the batch. The manual's\n"
                                  "// custom-models.md is a tutorial, and ops.md lists the ops.\n";

struct TypeNames : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &out) const override {
    const auto name = names.find(type);
    if (name == names.end())
      return AliasResult::NoAlias;
    out << name->second;
    return AliasResult::FinalAlias;
  }

  DenseMap<Type, std::string> names;
};

/// "h.{layer}.attn.c_proj.weight" gives "c_proj" and "weight".
std::pair<StringRef, StringRef> lastComponents(gpt::ReadOp read) {
  const auto [owner, own] = read.getState().rsplit('.');
  return {owner.substr(owner.rfind('.') + 1), own};
}

std::string nameOf(Operation *op) {
  if (auto read = dyn_cast<gpt::ReadOp>(op))
    return (lastComponents(read).first + "." + lastComponents(read).second).str();
  if (op->hasTrait<gpt::MatmulLike>())
    if (auto weight = op->getOperand(1).getDefiningOp<gpt::ReadOp>())
      return lastComponents(weight).first.str();
  return op->getName().stripDialect().str();
}

void nameEverything(func::FuncOp forward, TypeNames &types) {
  const auto rename = [&](auto named, const Twine &name) {
    named->setLoc(NameLoc::get(StringAttr::get(forward.getContext(), name)));
  };
  const auto renameArgument = [&](BlockArgument argument, const Twine &name) {
    rename(&argument, name);
  };
  for (const BlockArgument argument : forward.getArguments())
    renameArgument(argument, gpt::batchInputName(forward, argument.getArgNumber()));
  types.names[forward.getArgumentTypes()[0]] = "ids";
  forward.walk([&](gpt::RepeatOp repeat) {
    types.names.try_emplace(repeat.getResultTypes()[0], "stream");
    for (Region &body : repeat.getBodies())
      for (const BlockArgument argument : body.getArguments())
        renameArgument(argument, argument.getArgNumber() ? "pooled" : "x");
  });
  types.names.try_emplace(forward.getResultTypes()[1], "logits");
  forward.walk([&](Operation *op) {
    rename(op, nameOf(op));
    for (const OpResult result : op->getResults())
      if (const RankedTensorType type = gpt::typeOf(result); !type.hasStaticShape())
        types.names.try_emplace(type, isa<gpt::ReshapeOp>(op) && type.getRank() == 4 ? "heads"
                                      : isa<gpt::AttentionOp>(op)                    ? "statistics"
                                                                                     : nameOf(op));
  });
  Operation *end = forward.front().getTerminator();
  rename(end->getOperand(0).getDefiningOp(), "loss");
  rename(end->getOperand(1).getDefiningOp(), "logits");
}

} // namespace

std::string printForwardGraph(CompileConfig config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  const OwningOpRef<ModuleOp> module = buildForwardGraph(context, config);
  nameEverything(module.get().lookupSymbol<func::FuncOp>(gpt::forwardName),
                 context.getLoadedDialect<gpt::GptDialect>()->addInterface<TypeNames>());
  std::string text = preface.str();
  llvm::raw_string_ostream out(text);
  module.get().print(out, OpPrintingFlags().printNameLocAsPrefix());
  return text;
}

} // namespace gptc
