#include "Segments.h"

#include "support/contract/Manifest.h"

using namespace mlir;

namespace gptc {

Segments::Segments(func::FuncOp entry, ArrayRef<int64_t> chunkOfLayer)
    : chunks(chunkOfLayer.back() + 1), trains(entry.getSymName() == entries::micro),
      ops(trains ? 2 * chunks - 1 : chunks), received(ops.size() + 1) {
  assign(entry.front(), chunkOfLayer);
  findInputs();
}

void Segments::assign(Block &entry, ArrayRef<int64_t> chunkOfLayer) {
  const SymbolTable symbols(entry.getParentOp()->getParentOp());
  enum Source { Batch = 1, Parameters = 2, Both = Batch | Parameters };
  DenseMap<Operation *, int> sources;
  Operation *endOfLayers = nullptr;
  for (Operation &op : entry.without_terminator()) {
    int &source = sources[&op];
    if (auto read = dyn_cast<gpt::ReadOp>(op))
      source = read.getState().starts_with(states::batchPrefix) ? Batch
               : parameterOf(symbols.lookup<gpt::StateOp>(read.getState()), symbols).getKind() ==
                       gpt::Kind::Parameter
                   ? Parameters
                   : 0;
    else if (op.getNumResults() == 0)
      source = Both;
    for (const Value operand : op.getOperands())
      source |= sources.at(operand.getDefiningOp());
    if (gpt::originOf(&op).getLayer() >= 0 && !isBackward(&op))
      endOfLayers = &op;
  }

  // An op outside the layers goes with the furthest op before it.
  int64_t furthest = 0;
  for (Operation &op : entry.without_terminator()) {
    const int64_t layer = gpt::originOf(&op).getLayer();
    int64_t segment = layer < 0         ? furthest
                      : isBackward(&op) ? 2 * (chunks - 1) - chunkOfLayer[layer]
                                        : chunkOfLayer[layer];
    if (isa<gpt::WriteOp>(op)) // It clears the loss, which the last chunk adds to.
      segment = chunks - 1;
    if (sources[&op] == Both) {
      for (const Value operand : op.getOperands())
        segment = std::max(segment, segmentOf.lookup(operand.getDefiningOp()));
      segmentOf[&op] = segment;
      ops[segment].push_back(&op);
      furthest = isa<gpt::WriteOp>(op) ? furthest : std::max(furthest, segment);
    }
    if (&op == endOfLayers)
      furthest = chunks - 1;
  }
}

void Segments::repeatIn(int64_t segment, Operation *op, DenseSet<Operation *> &present) {
  if (!present.insert(op).second)
    return;
  ops[segment].push_back(op);
  for (const Value operand : op->getOperands())
    repeatIn(segment, operand.getDefiningOp(), present);
}

void Segments::findInputs() {
  std::vector<DenseSet<Operation *>> present(chunks);
  for (int64_t segment = 0; segment < std::ssize(ops); ++segment) {
    const int64_t chunk = chunkOf(segment);
    for (Operation *op : SmallVector<Operation *>(ops[segment])) {
      for (const Value operand : op->getOperands()) {
        const auto source = segmentOf.find(operand.getDefiningOp());
        if (source == segmentOf.end()) {
          repeatIn(segment, operand.getDefiningOp(), present[chunk]);
          continue;
        }
        // A forward value reaches the chunk on the way up, and is kept for its backward pass.
        const int64_t reach = source->second <= chunk ? chunk : segment;
        for (int64_t between = source->second + 1; between <= reach; ++between)
          received[between].insert(operand);
      }
    }
    llvm::sort(ops[segment], std::mem_fn(&Operation::isBeforeInBlock));
  }
}

void Segments::buildStage(int stage, int stages, Block &body) const {
  gpt::OriginBuilder builder(body.getParentOp()->getContext());
  builder.setInsertionPoint(body.getTerminator());
  std::vector<IRMapping> copies(chunks);
  SmallVector<Value> sent;
  const auto begin = [&](gpt::Task kind, int64_t chunk, ValueRange inputs) {
    builder.setOrigin(gpt::Phase::Forward, "boundary");
    auto boundary = gpt::BoundaryOp::create(builder, body.getParentOp()->getLoc(),
                                            inputs.getTypes(), kind, chunk, sent);
    builder.setOrigin(nullptr);
    return boundary.getReceived();
  };
  for (int64_t segment = 0; segment < std::ssize(ops); ++segment) {
    const int64_t chunk = chunkOf(segment);
    if (chunk % stages != stage)
      continue;
    const ArrayRef<Value> inputs = received[segment].getArrayRef();
    const bool backward = trains && segment >= chunks - 1;
    copies[chunk].map(inputs,
                      begin(backward ? gpt::Task::Backward : gpt::Task::Forward, chunk, inputs));
    for (Operation *op : ops[segment])
      builder.clone(*op, copies[chunk]);
    sent = llvm::map_to_vector(received[segment + 1],
                               [&](Value value) { return copies[chunk].lookup(value); });
  }
  begin(gpt::Task::Update, 0, {});
}

} // namespace gptc
