#include "Rewrites.h"

#include "support/contract/Manifest.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace gptc {

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

SmallVector<Value> decompose(gpt::Decomposable op, OpBuilder &builder) {
  gpt::ExprBuilder b(builder, op.getLoc());
  SmallVector<Value> results = op.decompose(b);
  for (auto [result, original] : llvm::zip(results, op->getResults()))
    result = b(result).convert(gpt::typeOf(original).getElementType());
  return results;
}

bool isBackward(Operation *op) { return gpt::originOf(op).getPhase() == gpt::Phase::Backward; }

Value rootOf(Value value) {
  while (isa_and_present<gpt::ReshapeOp, gpt::SplitOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

int64_t bytesOf(Value tensor) {
  return gpt::typeOf(tensor).getNumElements() * gpt::typeOf(tensor).getElementTypeBitWidth() / 8;
}

SmallVector<int64_t> cutInto(int64_t total, int64_t step) {
  SmallVector<int64_t> sizes(total / step, step);
  if (total % step)
    sizes.push_back(total % step);
  return sizes;
}

bool isFusionBarrier(Operation *op) {
  return !op->hasTrait<gpt::Primitive>() && !op->hasTrait<gpt::View>() &&
         !isa<gpt::ConstantOp>(op) &&
         (!isa<gpt::Decomposable>(op) || op->hasTrait<gpt::MatmulLike>());
}

void moveStates(gpt::ExprBuilder &b, gpt::CollectiveKind kind, Axes axes,
                ArrayRef<gpt::StateOp> from, ArrayRef<gpt::StateOp> to) {
  SmallVector<Value> inputs;
  SmallVector<Attribute> names;
  for (auto [source, destination] : llvm::zip_equal(from, to)) {
    inputs.push_back(b.make<gpt::ReadOp>(source));
    names.push_back(SymbolRefAttr::get(destination));
  }
  b.create<gpt::CollectiveOp>(TypeRange(), kind, axes, inputs, b.ops.getArrayAttr(names));
}

gpt::StateOp parameterOf(gpt::StateOp state, const SymbolTable &symbols) {
  auto parameter = symbols.lookup<gpt::StateOp>(state.getParameter().value_or(""));
  return parameter ? parameter : state;
}

static StringRef rankStateOf(Axes axis) {
  return std::ranges::find(states::ranks, axis, &std::pair<Axes, const char *>::first)->second;
}

LogicalResult addAxis(ModuleOp module, Axes axis, int ranks) {
  Mesh mesh = gpt::meshOf(module);
  if (ranks < 2 || mesh.size(axis) > 1)
    return module.emitError() << "expected at least two ranks, and no " << gpt::namesOf(axis, "")
                              << " axis yet";
  mesh.*std::ranges::find(Mesh::axes, axis, &Mesh::Axis::bit)->size = ranks;
  gpt::setMesh(module, mesh);
  declareState(module, gpt::Kind::Input, rankStateOf(axis),
               RankedTensorType::get({}, Builder(module).getI32Type()));
  return success();
}

gpt::Expr readRank(gpt::ExprBuilder &b, Axes axis) {
  return b.make<gpt::ReadOp>(RankedTensorType::get({}, b.ops.getI32Type()), rankStateOf(axis));
}

Value changeKey(gpt::Expr key, KeyWord word, int64_t factor, gpt::Expr addend) {
  gpt::ExprBuilder &b = key.getBuilder();
  const Type f32 = b.ops.getF32Type();
  SmallVector<Value> words;
  llvm::append_range(words, key.split(0, {static_cast<int64_t>(KeyWord::FirstSample), 1, 1}));
  // Only floats have arithmetic, and they hold any count of samples or heads exactly.
  Value &changed = words[word == KeyWord::FirstSample ? 1 : 2];
  const gpt::Expr added = addend.convert(f32);
  changed =
      (b(changed).convert(f32) * static_cast<double>(factor) + added).convert(b.ops.getI32Type());
  return b.concat(words, 0);
}

void takePartOfHeads(Operation *op, gpt::Expr part, int64_t parts) {
  llvm::TypeSwitch<Operation *>(op).Case<gpt::AttentionOp, gpt::AttentionGradOp>([&](auto heads) {
    if (!heads.getRandomKey())
      return;
    // The word starts as the tensor rank, which counts only if those ranks split the heads.
    heads.getRandomKeyMutable().assign(changeKey(part.getBuilder()(heads.getRandomKey()),
                                                 KeyWord::Part, heads.getHeadParts() ? parts : 0,
                                                 part));
    heads.setHeadParts(heads.getHeadParts().value_or(1) * parts);
  });
}

double productFlopsOf(Operation *op) {
  auto ruled = dyn_cast<gpt::HasDimensionRule>(op);
  if (!ruled || !isFusionBarrier(op))
    return 0;
  const gpt::DimensionRule rule = *ruled.getDimensionRule();
  const double multiplyAdds =
      std::max(1.0, static_cast<double>(rule.activationProducts) * rule.unmaskedShare);
  return 2 * multiplyAdds * rule.countPoints();
}

SmallVector<Operation *> withSources(ArrayRef<Operation *> roots,
                                     function_ref<bool(Value)> follows) {
  llvm::SetVector<Operation *> needed(roots.begin(), roots.end());
  for (size_t next = 0; next < needed.size(); ++next)
    for (const Value operand : needed[next]->getOperands())
      if (follows(operand))
        needed.insert(operand.getDefiningOp());
  SmallVector<Operation *> sorted = needed.takeVector();
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  return sorted;
}

FailureOr<SmallVector<Operation *>> findFollowers(ArrayRef<Operation *> part,
                                                  function_ref<bool(Value)> comesLate) {
  SmallVector<Operation *> followers;
  DenseSet<Value> late;
  const auto *next =
      llvm::find_if(part, [&](Operation *op) { return llvm::any_of(op->getResults(), comesLate); });
  for (Operation *op = next == part.end() ? nullptr : *next; next != part.end();
       op = op->getNextNode()) {
    const bool waits =
        llvm::any_of(op->getOperands(), [&](Value each) { return late.contains(each); });
    if (op == *next) {
      if (waits)
        return failure();
      ++next;
      late.insert_range(llvm::make_filter_range(op->getResults(), comesLate));
    } else if (waits) {
      followers.push_back(op);
      late.insert_range(op->getResults());
    }
  }
  return followers;
}

void moveAfter(ArrayRef<Operation *> followers, Operation *position) {
  for (Operation *follower : llvm::reverse(followers))
    follower->moveAfter(position);
}

SmallVector<std::pair<gpt::StateOp, int64_t>> findInitialSites(ModuleOp module) {
  SmallVector<std::pair<gpt::StateOp, int64_t>> sites;
  int64_t next = 0;
  for (auto state : module.getOps<gpt::StateOp>()) {
    if (!state.getInit())
      continue;
    sites.emplace_back(state, state.getSite().value_or(next));
    next += isa<gpt::FillAttr>(*state.getInit()) ? 0 : 2;
  }
  return sites;
}

gpt::Expr countIfFinite(gpt::ExprBuilder &b, Value norm, Value count, Value zero) {
  return b.where(norm, gpt::Comparison::Less, b.constant(std::numeric_limits<double>::infinity()),
                 count, zero);
}

gpt::StateOp declareState(ModuleOp module, gpt::Kind kind, const Twine &name, Type type) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  if (auto functions = module.getOps<func::FuncOp>(); !functions.empty())
    builder.setInsertionPoint(*functions.begin());
  return gpt::StateOp::create(builder, module.getLoc(), kind, name, type);
}

func::FuncOp addEntryPoint(ModuleOp module, StringRef name) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto entry =
      func::FuncOp::create(builder, module.getLoc(), name, builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(entry.addEntryBlock());
  func::ReturnOp::create(builder, module.getLoc());
  return entry;
}

} // namespace gptc
