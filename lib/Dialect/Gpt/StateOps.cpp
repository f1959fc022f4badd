// State declarations and the ops that use them.
#include "gptc/Dialect/Gpt/Ops.h"

#include "support/contract/KernelShapes.h"
#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc::gpt {

void StateOp::build(OpBuilder &builder, OperationState &state, Kind kind, const Twine &name,
                    Type type) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.kind = KindAttr::get(builder.getContext(), kind);
  properties.sym_name = builder.getStringAttr(name);
  properties.type = TypeAttr::get(type);
}

bool StateOp::isOfTeacher() { return getSymName().starts_with(states::teacherPrefix); }

ShardingAttr StateOp::getShardingOrReplicated() {
  return getSharding() ? getShardingAttr()
                       : ShardingAttr::get(getContext(), nullptr, Axes::None, 0, Axes::None,
                                           Axes::None, Axes::None);
}

void StateOp::setSplit(SplitAttr split, Axes axes) {
  setShardingAttr(ShardingAttr::get(getContext(), split, axes, getShardOf(), getShardAxes(),
                                    getPartialAxes(), getRangeAxes()));
}

void StateOp::setShardOf(int64_t rows, Axes axes) {
  setShardingAttr(ShardingAttr::get(getContext(), getSplit(), getSplitAxes(), rows, axes,
                                    getPartialAxes(), getRangeAxes()));
}

void StateOp::setPartial(Axes axes) {
  setShardingAttr(ShardingAttr::get(getContext(), getSplit(), getSplitAxes(), getShardOf(),
                                    getShardAxes(), axes, getRangeAxes()));
}

void StateOp::setRangeAxes(Axes axes) {
  setShardingAttr(ShardingAttr::get(getContext(), getSplit(), getSplitAxes(), getShardOf(),
                                    getShardAxes(), getPartialAxes(), axes));
}

SmallVector<int64_t> StateOp::getUnshardedShape() {
  SmallVector<int64_t> shape(getTensorType().getShape());
  if (getShardOf())
    shape.front() = getShardOf();
  return shape;
}

static SmallVector<int64_t> paddedShapeOf(StateOp state) {
  SmallVector<int64_t> shape = state.getUnshardedShape();
  if (state.getPacks())
    shape.back() = *state.getPacks();
  if (const SplitAttr split = state.getSplit())
    shape[split.getDimension()] = sumOf(split.getSegments());
  if (state.getRangeAxes() != Axes::None)
    shape.front() *= meshOf(state).size(state.getRangeAxes());
  return shape;
}

SmallVector<int64_t> StateOp::getUnpaddedShape() {
  SmallVector<int64_t> shape = paddedShapeOf(*this);
  if (getRows())
    shape.front() = *getRows();
  return shape;
}

int64_t StateOp::getBytes() {
  return getTensorType().getNumElements() * getTensorType().getElementTypeBitWidth() / 8;
}

SmallVector<ExternalAttr> StateOp::getFileTensors() {
  if (getExternals())
    return llvm::to_vector(getExternals()->getAsRange<ExternalAttr>());
  const SmallVector<int64_t> shape = getUnpaddedShape();
  return {ExternalAttr::get(getContext(), getSymName(), shape.empty() ? 1 : shape.front(), false)};
}

std::string StateOp::getCompanionName(Kind kind) {
  return (getSymName() + "." + stringifyKind(kind)).str();
}

StateOp StateOp::createCompanion(OpBuilder &builder, Kind kind) {
  auto companion = StateOp::create(builder, getLoc(), kind, getCompanionName(kind),
                                   getTensorType().clone(builder.getF32Type()));
  companion.setParameter(getSymName());
  companion.setRows(getRows());
  if (getSplit())
    companion.setSplit(getSplit(), getSplitAxes());
  if (getRangeAxes() != Axes::None)
    companion.setRangeAxes(getRangeAxes());
  return companion;
}

std::string StateOp::getSlotName(StringRef slot) {
  return (Twine(states::slotPrefix) + slot + "." + getSymName()).str();
}

StateOp StateOp::createSlot(OpBuilder &builder, StringRef slot) {
  StateOp state = createCompanion(builder, Kind::Slot);
  state.setSymName(getSlotName(slot));
  state.setHolds(slot);
  return state;
}

LogicalResult StateOp::verify() {
  if (getHolds().has_value() != (getKind() == Kind::Slot))
    return emitOpError() << "must say what it `holds` if it is a slot, and only then";
  if (getLayers().has_value() != getSymName().contains(layerPlaceholder))
    return emitOpError() << "must have both `layers` and '" << layerPlaceholder
                         << "' in its name, or neither";
  const ArrayRef<int64_t> shape = getTensorType().getShape();
  if (llvm::is_contained(shape, 0))
    return emitOpError() << "has no elements";
  if ((getRows() || getExternals() || isa_and_present<NormalAttr, UniformAttr>(getInitAttr())) &&
      shape.empty())
    return emitOpError() << "is a scalar, so it cannot have `rows`, `external` or random values";
  if (((getShardOf() || getRangeAxes() != Axes::None) && shape.empty()) ||
      (getSplit() && static_cast<size_t>(getSplit().getDimension()) >= shape.size()))
    return emitOpError() << "is shared out along a dimension that it does not have";
  if (!contains(otherAxes(getSplitAxes() | getRangeAxes()), getShardAxes()) ||
      !contains(otherAxes(getSplitAxes() | getShardAxes()), getPartialAxes()))
    return emitOpError() << "names one axis in two parts of its sharding";
  if ((getQuantized() || getPacks()) && (!getQuantized() || !getFrozen() || shape.size() != 2))
    return emitOpError() << "can be `quantized`, and then packed, only if it is a frozen matrix";
  if (getBuffer() && (getKind() != Kind::Parameter || shape.size() != 1 ||
                      getRole().value_or(Role::Replicated) != Role::Replicated))
    return emitOpError() << "can be a `buffer` only if it is a replicated parameter of one row";
  if (getByRank() && !getShardOf())
    return emitOpError() << "is placed `by_rank`, but is not a shard";
  if (getRows() && static_cast<int64_t>(*getRows()) > paddedShapeOf(*this).front())
    return emitOpError() << "has " << *getRows() << " real rows, but stores "
                         << paddedShapeOf(*this).front();
  const int64_t offset = getOffsetBytes();
  if (offset % bufferAlignment)
    return emitOpError() << "starts at byte " << offset << ", expected a multiple of "
                         << bufferAlignment;
  if (!getExternals())
    return success();
  int64_t rows = 0;
  for (auto external : getExternals()->getAsRange<ExternalAttr>()) {
    if (external.getRows() < 1 || (external.getTransposed() && shape.size() != 2))
      return emitOpError() << "needs rows in each external, and a matrix for a transposed one";
    if (getLayers().has_value() != external.getName().contains(layerPlaceholder))
      return emitOpError() << "must have '" << layerPlaceholder
                           << "' in each external's name if it has `layers`, and otherwise in none";
    rows += external.getRows();
  }
  if (rows != getUnpaddedShape().front())
    return emitOpError() << "has externals that cover " << rows << " rows, expected "
                         << getUnpaddedShape().front();
  return success();
}

static FailureOr<StateOp> findState(Operation *op, StringAttr name,
                                    SymbolTableCollection &symbols) {
  if (auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, name))
    return state;
  return op->emitOpError() << "names no state @" << name.getValue();
}

static LogicalResult verifyAccess(Operation *op, FlatSymbolRefAttr name, Type type,
                                  SymbolTableCollection &symbols) {
  FailureOr<StateOp> state = findState(op, name.getAttr(), symbols);
  if (failed(state))
    return failure();
  if (state->getType() != type)
    return op->emitOpError() << "has type " << type << ", but " << name << " is "
                             << state->getType();
  if (!state->getLayers())
    return success();
  auto repeat = op->getParentOfType<RepeatOp>();
  if (!repeat || repeat.getCount() != *state->getLayers())
    return op->emitOpError() << "must be inside a gpt.repeat " << *state->getLayers() << ", since "
                             << name << " has that many layers";
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyAccess(*this, getStateAttr(), getType(), symbols);
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyAccess(*this, getStateAttr(), getValue().getType(), symbols);
}

LogicalResult AccumulateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyAccess(*this, getStateAttr(), getValue().getType(), symbols);
}

LogicalResult AccumulateOp::verify() {
  Operation *producer = getValue().getDefiningOp();
  const bool foldable = producer && producer->hasTrait<Accumulating>() && producer->hasOneUse() &&
                        producer == (*this)->getPrevNode();
  if (getFolded() && !foldable)
    return emitOpError() << "is folded, so it must be the only user of a library call just before "
                            "it that can accumulate";
  return success();
}

FailureOr<DimensionRule> WriteOp::getDimensionRule() { return DimensionRule::broadcasting(*this); }

FailureOr<DimensionRule> AccumulateOp::getDimensionRule() {
  return DimensionRule::broadcasting(*this);
}

LogicalResult CollectiveOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<Type> destinations(getResultTypes());
  if (getInto() && !destinations.empty())
    return emitOpError() << "cannot have both results and `into`";
  if (getInto()) {
    for (auto name : getInto()->getAsRange<FlatSymbolRefAttr>()) {
      FailureOr<StateOp> state = findState(*this, name.getAttr(), symbols);
      if (failed(state))
        return failure();
      destinations.push_back(state->getType());
    }
  }
  return verifyTransfers(*this, static_cast<Collective>(getKind()), getAxes(), getOperandTypes(),
                         destinations);
}

void CollectiveOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getInto())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult UpdateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  for (auto name : getParameters().getAsRange<FlatSymbolRefAttr>()) {
    FailureOr<StateOp> parameter = findState(*this, name.getAttr(), symbols);
    if (failed(parameter))
      return failure();
    const std::string gradient = parameter->getCompanionName(Kind::Gradient);
    if (failed(findState(*this, StringAttr::get(getContext(), gradient), symbols)))
      return failure();
  }
  return success();
}

} // namespace gptc::gpt
