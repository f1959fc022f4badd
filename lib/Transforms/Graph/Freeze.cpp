// Marks the parameters that are frozen during training.
#include "gptc/Transforms/Passes.h"

#include "support/base/Suggest.h"

#include <fnmatch.h>
#include <set>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_FREEZE
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct Freeze : impl::FreezeBase<Freeze> {
  using Base::Base;

  /// Whether any glob matches `name`. Records the matching globs in `used`.
  bool isNamed(StringRef name) {
    names.push_back(name.str());
    bool named = false;
    for (const std::string &glob : globs) {
      if (fnmatch(glob.c_str(), names.back().c_str(), 0) == 0) {
        used.insert(glob);
        named = true;
      }
    }
    return named;
  }

  LogicalResult mark(gpt::StateOp parameter, StringRef prefix) {
    SmallVector<StringRef> named, unnamed;
    for (const gpt::ExternalAttr tensor : parameter.getFileTensors()) {
      StringRef bare = tensor.getName();
      bare.consume_front(prefix);
      const bool inFull = isNamed(tensor.getName());
      (isNamed(bare) || inFull ? named : unnamed).push_back(tensor.getName());
    }
    if (isNamed(parameter.getSymName()) || unnamed.empty())
      parameter.setFrozen(true);
    else if (!named.empty())
      return emitError(UnknownLoc::get(&getContext()))
             << "'train.freeze' names '" << named.front() << "' but not '" << unnamed.front()
             << "', and the two are parts of one matrix, '" << parameter.getSymName()
             << "'; freeze all of it or none";
    return success();
  }

  void runOnOperation() override {
    auto files = getOperation()->getAttrOfType<gpt::FileNamesAttr>(gpt::fileNamesAttrName);
    for (auto state : getOperation().getOps<gpt::StateOp>())
      if (state.getKind() == gpt::Kind::Parameter &&
          failed(mark(state, files ? files.getPrefix() : "")))
        return signalPassFailure();
    for (const std::string &glob : globs) {
      if (!checkNames || used.contains(glob))
        continue;
      const std::string hint = didYouMean(glob, names);
      emitError(UnknownLoc::get(&getContext()))
          << "'train.freeze' has '" << glob << "', which matches no parameter"
          << (hint.empty() ? "; 'gptc compile CONFIG --emit mlir -o -' lists them" : hint);
      return signalPassFailure();
    }
  }

  std::vector<std::string> names;
  std::set<std::string> used;
};

} // namespace
} // namespace gptc
