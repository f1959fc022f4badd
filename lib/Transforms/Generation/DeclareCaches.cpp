// Declares the key-value caches, once precision and tensor parallelism have settled their types.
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
    getOperation().walk([&](gpt::CachedAttentionOp op) {
      const RankedTensorType key = gpt::typeOf(op.getKey());
      const Type type = key.clone({op.getCapacityAttr().getInt(), key.getDimSize(2),
                                   key.getDimSize(3) + gpt::shapeOf(op.getValue())[3]});
      if (const Type known = caches.try_emplace(op.getCache(), type).first->second; known != type) {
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
