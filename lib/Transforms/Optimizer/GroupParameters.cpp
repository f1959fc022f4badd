// Marks the parameters that have a rate or a weight decay of their own.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/ParameterGlobs.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_GROUPPARAMETERS
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct GroupParameters : impl::GroupParametersBase<GroupParameters> {
  using Base::Base;

  LogicalResult mark(int64_t group, ArrayRef<std::string> own) {
    ParameterGlobs members(getOperation(), "'optimizer.groups'", own);
    for (auto state : getOperation().getOps<gpt::StateOp>()) {
      if (!state.isTrained() || state.getGroup())
        continue;
      const FailureOr<bool> named = members.match(state);
      if (failed(named))
        return failure();
      if (*named)
        state.setGroup(group);
    }
    return checkNames ? members.requireAllUsed(" that is trained and in no earlier group")
                      : success();
  }

  void runOnOperation() override {
    std::map<int64_t, std::vector<std::string>> byGroup;
    for (const StringRef entry : globs) {
      const auto [number, glob] = entry.split(':');
      int64_t group = 0;
      if (number.getAsInteger(10, group) || group < 0) {
        getOperation().emitError() << "expected GROUP:GLOB, but found '" << entry << "'";
        return signalPassFailure();
      }
      byGroup[group].push_back(glob.str());
    }
    for (const auto &[group, own] : byGroup)
      if (failed(mark(group, own)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace gptc
