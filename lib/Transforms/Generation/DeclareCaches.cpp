// Declares the caches, once precision and tensor parallelism have settled their types.
#include "gptc/Transforms/Passes.h"

#include "lib/Transforms/Utils/Rewrites.h"

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_DECLARECACHES
#include "gptc/Transforms/Passes.h.inc"

namespace {

struct DeclareCaches : impl::DeclareCachesBase<DeclareCaches> {
  void runOnOperation() override {
    llvm::MapVector<StringRef, Type> caches;
    getOperation().walk([&](gpt::HasCache op) {
      const Type type = op.getCacheType();
      if (const Type known = caches.try_emplace(op.getCacheName(), type).first->second;
          known != type) {
        op.emitOpError() << "needs a cache of " << type << ", but shares one of " << known;
        signalPassFailure();
      }
    });
    for (const auto &[name, type] : caches)
      declareState(getOperation(), gpt::Kind::Cache, name, type);
  }
};

} // namespace
} // namespace gptc
