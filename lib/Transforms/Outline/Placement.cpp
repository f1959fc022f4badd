#include "Placement.h"

using namespace mlir;

namespace gptc {

static MemRefType bufferType(RankedTensorType tensor) {
  return MemRefType::get(tensor.getNumElements(), tensor.getElementType());
}

static StringRef outermost(gpt::StateOp state) {
  return state.getWithin().value_or(state.getSymName());
}

SmallVector<Place> slicesOf(const Place &whole, ValueRange pieces, int64_t dimension) {
  SmallVector<Place> slices;
  int64_t start = 0;
  for (Value piece : pieces) {
    const int64_t size = gpt::shapeOf(piece)[dimension];
    slices.push_back(whole.with(whole.layout.slice(dimension, start, size)));
    start += size;
  }
  return slices;
}

/// Whether GEMMs make all of `value`, and nothing but its one user reads it.
static bool isUnsharedProduct(Value value) {
  Operation *op = value.getDefiningOp();
  return value.hasOneUse() && (isa_and_present<gpt::ConcatOp, gpt::SplitOp>(op)
                                   ? llvm::all_of(op->getOperands(), isUnsharedProduct)
                                   : isa_and_present<gpt::MatmulOp>(op));
}

void Placement::keepPiecesTogether(gpt::SplitOp split) {
  const auto first = destinations.find(split.getPieces().front());
  if (first == destinations.end())
    return;
  Place whole = first->second;
  whole.layout.shape = llvm::to_vector(gpt::shapeOf(split.getInput()));
  for (auto [piece, slice] :
       llvm::zip(split.getPieces(), slicesOf(whole, split.getPieces(), split.getDimension())))
    if (!isDestinationOf(piece, slice))
      return;
  destinations[split.getInput()] = whole;
}

Placement::Placement(Block &body, OpBuilder &builder, const SymbolTable &symbols)
    : builder(builder), symbols(symbols) {
  for (Operation &op : llvm::reverse(body)) {
    if (auto concat = dyn_cast<gpt::ConcatOp>(op)) {
      const Place whole = destinationOf(concat);
      destinations[concat] = whole;
      for (auto [piece, slice] : llvm::zip(
               concat.getPieces(), slicesOf(whole, concat.getPieces(), concat.getDimension())))
        destinations.try_emplace(piece, slice);
    } else if (auto sum = dyn_cast<gpt::MatmulOp>(op);
               sum && sum.addsMatrix() && isUnsharedProduct(sum.getBias())) {
      const Place place = destinationOf(sum);
      destinations[sum] = place;
      destinations[sum.getBias()] = place;
    } else if (auto split = dyn_cast<gpt::SplitOp>(op);
               split && isUnsharedProduct(split.getInput())) {
      keepPiecesTogether(split);
    } else if (auto reshape = dyn_cast<gpt::ReshapeOp>(op);
               reshape && destinations.contains(reshape)) {
      const Place place = destinations[reshape];
      if (auto layout = place.layout.reshape(gpt::shapeOf(reshape.getInput())))
        destinations.try_emplace(reshape.getInput(), place.with(*layout));
    } else if (auto read = dyn_cast<gpt::ReadOp>(op); read && destinations.contains(read)) {
      // A transient state that is padded afterwards can be made inside the padded buffer.
      if (const Place place = destinations[read];
          place.layout == Layout::dense(gpt::shapeOf(read)) &&
          symbols.lookup<gpt::StateOp>(read.getState()).getTransient())
        transients.try_emplace(read.getState(), place);
    }
  }
}

Place Placement::allocate(RankedTensorType type) {
  return {&storage.emplace_back(Storage{bufferType(type), nullptr, nullptr}),
          Layout::dense(type.getShape())};
}

Place Placement::destinationOf(Value value) {
  const auto found = destinations.find(value);
  return found == destinations.end() ? allocate(gpt::typeOf(value)) : found->second;
}

bool Placement::isDestinationOf(Value value, const Place &place) const {
  const auto found = destinations.find(value);
  return found != destinations.end() && found->second.sameAs(place);
}

Place Placement::stateToRead(StringRef name) {
  auto state = symbols.lookup<gpt::StateOp>(name);
  if (state.getTransient()) {
    if (!transients.contains(name))
      transients[name] = allocate(state.getTensorType());
    return transients[name];
  }
  Storage *&entry = states[name];
  if (!entry)
    entry = &storage.emplace_back(Storage{bufferType(state.getTensorType()), state, nullptr});
  return {entry, Layout::dense(state.getTensorType().getShape()),
          versions.lookup(outermost(state))};
}

Place Placement::stateToWrite(StringRef name) {
  Place place = stateToRead(name);
  if (place.storage->state)
    pendingWrites.push_back(outermost(place.storage->state));
  return place;
}

bool Placement::claimUnset(StringRef name) {
  return symbols.lookup<gpt::StateOp>(name).getTransient() && claimed.insert(name).second;
}

void Placement::commitWrites() {
  for (StringRef name : pendingWrites)
    ++versions[name];
  pendingWrites.clear();
}

bool Placement::isStale(const Place &place) const {
  return place.storage->state && place.version != versions.lookup(outermost(place.storage->state));
}

Value Placement::bufferOf(const Place &place, Location location) {
  Storage &whole = *place.storage;
  if (!whole.buffer && whole.state)
    whole.buffer = exec::StateOp::create(builder, location, whole.type, whole.state.getSymName());
  if (!whole.buffer)
    whole.buffer = exec::AllocOp::create(builder, location, whole.type, nullptr, false, nullptr);
  const int64_t extent = place.layout.extent();
  if (extent == whole.type.getNumElements())
    return whole.buffer;
  return exec::ViewOp::create(builder, location,
                              MemRefType::get(extent, whole.type.getElementType()), whole.buffer,
                              place.layout.offset);
}

} // namespace gptc
