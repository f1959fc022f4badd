#include "gptc/Dialect/Gpt/Origin.h"

using namespace mlir;

namespace gptc::gpt {

static constexpr StringLiteral originAttrName = "gpt.origin";

OriginAttr originOf(Operation *op) {
  if (auto origin = dyn_cast_if_present<OriginAttr>(op->getDiscardableAttr(originAttrName)))
    return origin;
  return OriginAttr::get(op->getContext(), Phase::Forward, op->getName().stripDialect(), -1);
}

void setOrigin(Operation *op, OriginAttr origin) { op->setDiscardableAttr(originAttrName, origin); }

/// A fusion's origins are those of the ops within it. Ops that only name a buffer, or wait for a
/// launch, belong to no phase.
static bool needsOrigin(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>() || isa<FusionOp>(op))
    return false;
  return isa<GptDialect>(op->getDialect()) || op->hasTrait<HasOrigin>();
}

static LogicalResult verifyOrigins(Region &region) {
  for (Operation &op : region.getOps()) {
    if (needsOrigin(&op) && !op.getDiscardableAttr(originAttrName))
      return op.emitOpError() << "has no " << originAttrName
                              << "; the pass that made or changed it must set one";
    if (auto fusion = dyn_cast<FusionOp>(op); fusion && failed(verifyOrigins(fusion.getRegion())))
      return failure();
  }
  return success();
}

LogicalResult GptDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == originAttrName && !isa<OriginAttr>(attribute.getValue()))
    return op->emitOpError() << "has a " << originAttrName << " that is not a #gpt.origin";
  if (auto module = dyn_cast<ModuleOp>(op); module && attribute.getName() == tracksOriginsAttrName)
    for (auto function : module.getOps<FunctionOpInterface>())
      if (failed(verifyOrigins(function.getFunctionBody())))
        return failure();
  return success();
}

static constexpr StringLiteral productPrefix = "product ";

Location withGemmName(Location location, StringRef name) {
  return NameLoc::get(StringAttr::get(location.getContext(), productPrefix + name), location);
}

StringRef gemmNameOf(Location location) {
  const auto named = dyn_cast<NameLoc>(location);
  StringRef name = named ? named.getName().getValue() : "";
  return name.consume_front(productPrefix) ? name : "";
}

void OriginBuilder::notifyOperationInserted(Operation *op, InsertPoint /*previous*/) {
  if (origin)
    gpt::setOrigin(op, origin);
}

} // namespace gptc::gpt
