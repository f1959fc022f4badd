#include "ChooseAdapters.h"

#include "lib/Transforms/Utils/Projections.h"
#include "support/base/Suggest.h"
#include "support/contract/Adapters.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace mlir;

namespace gptc {
namespace {

/// PEFT's name for every linear layer but the head, the routers and the experts.
constexpr StringLiteral allLinear = "all-linear";

class AdapterChooser {
public:
  AdapterChooser(ModuleOp module, const AddAdaptersOptions &options)
      : module(module), projections(module), targets(options.targets), saved(options.modulesToSave),
        checkNames(options.checkNames) {
    if (targets.empty())
      targets.push_back(allLinear.str());
  }

  FailureOr<SmallVector<AdaptedMatrix, 0>> choose() {
    DenseSet<Operation *> kept;
    for (auto state : module.getOps<gpt::StateOp>()) {
      const FailureOr<bool> inFull = isSaved(state);
      if (failed(inFull))
        return failure();
      if (*inFull)
        kept.insert(state);
      else
        state.setFrozen(true);
    }
    for (const std::string &name : saved)
      if (checkNames && !usedSaved.contains(name))
        return refuse() << "'lora.modules_to_save' has '" << name << "', which names no module"
                        << didYouMean(name, lastWords(/*onlyProjections=*/false));

    SmallVector<AdaptedMatrix, 0> matrices;
    for (auto &[weight, users] : projections.byWeight) {
      FailureOr<AdaptedMatrix> matrix = match(weight, users);
      if (failed(matrix))
        return failure();
      if (!kept.contains(weight) && llvm::is_contained(matrix->adapted, true))
        matrices.push_back(*matrix);
    }
    for (const std::string &target : targets)
      if (checkNames && !usedTargets.contains(target))
        return explainUnmatched(target);
    return matrices;
  }

private:
  InFlightDiagnostic refuse() { return emitError(UnknownLoc::get(module.getContext())); }

  /// A head that is tied to the embedding has no tensor of its own, but PEFT still names it.
  bool isHeadNamed(gpt::StateOp state, StringRef glob) const {
    return projections.heads.contains(state) && namesModule(glob, "lm_head");
  }

  FailureOr<bool> isSaved(gpt::StateOp state) {
    SmallVector<StringRef> named, unnamed;
    for (const gpt::ExternalAttr tensor : state.getFileTensors()) {
      bool isNamed = false;
      for (const std::string &glob : saved) {
        if (namesTensorOrParent(glob, tensor.getName()) || isHeadNamed(state, glob)) {
          usedSaved.insert(glob);
          isNamed = true;
        }
      }
      (isNamed ? named : unnamed).push_back(tensor.getName());
    }
    if (!named.empty() && !unnamed.empty())
      return refuse() << "'lora.modules_to_save' names '" << named.front() << "' but not '"
                      << unnamed.front() << "', and the two are parts of one matrix; name both";
    return unnamed.empty();
  }

  bool isTarget(StringRef tensor, bool ofExpert) {
    bool named = false;
    for (const std::string &target : targets) {
      if (target == allLinear ? !ofExpert : namesModule(target, moduleOfTensor(tensor))) {
        usedTargets.insert(target);
        named = true;
      }
    }
    return named;
  }

  FailureOr<AdaptedMatrix> match(gpt::StateOp weight, ArrayRef<Operation *> users) {
    const auto copiesIn = [](Operation *user) {
      auto grouped = dyn_cast<gpt::GroupedLinearOp>(user);
      return grouped ? gpt::shapeOf(grouped.getCounts()).front() : 1;
    };
    AdaptedMatrix matrix{weight, llvm::to_vector<1>(users), copiesIn(users.front()), {}};
    const SmallVector<gpt::ExternalAttr> tensors = weight.getFileTensors();
    const auto named = llvm::map_to_vector(tensors, [&](gpt::ExternalAttr tensor) {
      return isTarget(tensor.getName(), isa<gpt::GroupedLinearOp>(users.front()));
    });
    if (!llvm::is_contained(named, true))
      return matrix;
    const size_t parts = tensors.size() / matrix.copies;
    const auto repeats = [&](size_t index) {
      return tensors[index].getRows() == tensors[index % parts].getRows();
    };
    if (tensors.size() % matrix.copies || !llvm::all_of(llvm::seq(tensors.size()), repeats) ||
        !llvm::all_equal(llvm::map_range(users, copiesIn)))
      return weight.emitError("needs `external` tensors for each expert before it can have LoRA's "
                              "adapters");
    for (size_t index = parts; index < tensors.size(); ++index)
      if (const size_t first = index % parts; named[index] != named[first])
        return refuse() << "'lora.targets' names only one of '"
                        << moduleOfTensor(tensors[first].getName()) << "' and '"
                        << moduleOfTensor(tensors[index].getName())
                        << "'; a layer's experts have the same adapters, so name both";
    matrix.adapted.assign(named.begin(), named.begin() + parts);
    return matrix;
  }

  /// The last component of each module's name.
  std::vector<std::string> lastWords(bool onlyProjections) {
    std::set<std::string> words;
    for (auto state : module.getOps<gpt::StateOp>())
      if (!onlyProjections || projections.byWeight.contains(state))
        for (const gpt::ExternalAttr tensor : state.getFileTensors()) {
          const std::string name = moduleOfTensor(tensor.getName());
          words.emplace(name.substr(name.rfind('.') + 1));
        }
    return {words.begin(), words.end()};
  }

  InFlightDiagnostic explainUnmatched(const std::string &target) {
    if (target == allLinear)
      return refuse() << "the model has no linear layer for LoRA's adapters, besides its head and "
                         "any experts; 'lora.targets' can name the experts'";
    for (auto state : module.getOps<gpt::StateOp>())
      for (const gpt::ExternalAttr tensor : state.getFileTensors())
        if (namesModule(target, moduleOfTensor(tensor.getName())) || isHeadNamed(state, target))
          return refuse() << "'lora.targets' has '" << target
                          << "', but only a weight that goes straight into linear layers takes an "
                             "adapter, and no embedding, head, router or norm; "
                             "move it to 'lora.modules_to_save', which trains it in full";
    return refuse() << "'lora.targets' has '" << target
                    << "', which names no module; this model's linear layers are "
                    << llvm::join(lastWords(/*onlyProjections=*/true), ", ");
  }

  ModuleOp module;
  Projections projections;
  SmallVector<std::string> targets;
  ArrayRef<std::string> saved;
  bool checkNames;
  std::set<std::string> usedTargets, usedSaved;
};

} // namespace

FailureOr<SmallVector<AdaptedMatrix, 0>> chooseAdapters(ModuleOp module,
                                                        const AddAdaptersOptions &options) {
  return AdapterChooser(module, options).choose();
}

} // namespace gptc
