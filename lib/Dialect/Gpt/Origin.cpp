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

static constexpr StringLiteral productPrefix = "product ";

Location withProductName(Location location, StringRef name) {
  return NameLoc::get(StringAttr::get(location.getContext(), productPrefix + name), location);
}

StringRef productNameOf(Location location) {
  const auto named = dyn_cast<NameLoc>(location);
  StringRef name = named ? named.getName().getValue() : "";
  return name.consume_front(productPrefix) ? name : "";
}

void OriginBuilder::notifyOperationInserted(Operation *op, InsertPoint /*previous*/) {
  if (origin)
    gpt::setOrigin(op, origin);
}

} // namespace gptc::gpt
