// Joins a GEMM and the generated kernel that follows it into one launch:
//
//   h = x · Wᵀ;  g = gelu(h)    =>    h, g = x · Wᵀ, with gelu as the epilogue
//
// The product keeps its buffer, since the CPU sums in it, and CUDA may still run the two apart.
#include "gptc/Transforms/Passes.h"

#include "gptc/Analysis/Accesses.h"
#include "gptc/Dialect/Gpt/Origin.h"
#include "support/contract/Manifest.h"

#include <map>

using namespace mlir;

namespace gptc {

#define GEN_PASS_DEF_FUSEEPILOGUES
#include "gptc/Transforms/Passes.h.inc"

namespace {

/// The 16-bit elements in the widest access, which tensor cores and epilogues both need.
constexpr int64_t vectorHalves = 8;

bool takesEpilogue(exec::MatmulOp matmul) {
  const MatmulShape shape = matmul.getShape();
  return !matmul.getEpilogue() && !shape.transposeA && !shape.accumulate && !shape.strideBias &&
         shape.input == shape.output;
}

bool suitsTensorCores(exec::MatmulOp matmul, exec::LaunchOp launch, exec::KernelOp kernel) {
  const MatmulShape shape = matmul.getShape();
  const auto aligned = [](Value buffer) {
    return exec::rangeOf(buffer).offset % (2 * vectorHalves) == 0;
  };
  return shape.output != ElementType::F32 && kernel.getTeam() &&
         kernel.getTeam()->back() == vectorHalves &&
         (shape.k | shape.strideA | shape.strideB | shape.strideC) % vectorHalves == 0 &&
         llvm::all_of(launch.getInputs().take_front(2), aligned) &&
         aligned(launch.getOutputs().front());
}

/// A tile holds only part of each row, so no sweep may wait for a reduction, unless the kernel has
/// a guess at the value that it needs.
bool worksOnTiles(exec::KernelOp kernel) {
  DenseSet<Value> unknown;
  int guesses = 0;
  const auto waits = [&](Operation *op) {
    return llvm::any_of(op->getOperands(), [&](Value each) { return unknown.contains(each); });
  };
  for (Operation &op : *kernel.getBody()) {
    auto sweep = dyn_cast<exec::SweepOp>(op);
    if (sweep && llvm::any_of(llvm::make_pointer_range(*sweep.getBody()), waits))
      return false;
    if (auto expect = dyn_cast<exec::ExpectOp>(op)) {
      if (guesses++ || unknown.contains(expect.getGuess()))
        return false;
    } else if (sweep || waits(&op)) {
      unknown.insert_range(op.getResults());
    }
  }
  // A lookup's index would have to be valid in the trial, whose operands are random.
  return !kernel
              .walk([](exec::LoadOp load) {
                return load.getIndex() ? WalkResult::interrupt() : WalkResult::advance();
              })
              .wasInterrupted();
}

/// A GEMM's launch and the launch after it.
struct Adjacent {
  exec::MatmulOp matmul;
  exec::LaunchOp product;
  exec::KernelOp kernel;
  exec::LaunchOp consumer;

  Value result() { return product.getOutputs().front(); }

  /// The map with which a kernel reads this part of the product, from `offset` elements into it.
  AffineMap mapOf(int64_t part, int64_t offset) {
    AffineExpr row, column;
    bindDims(kernel.getContext(), row, column);
    const int64_t start = part * kernel.getColumnsAttr().getInt() - offset;
    return AffineMap::get(2, 0, row * matmul.getShape().strideC + start + column);
  }
};

/// For each of the kernel's inputs, the part of the product that it is, or -1.
using Parts = std::vector<int64_t>;

/// Returns nothing unless the kernel reads the product only at its own row and column of each part.
std::optional<Parts> findParts(Adjacent pair) {
  const int64_t columns = pair.kernel.getColumnsAttr().getInt(), n = pair.matmul.getShape().n;
  if (pair.consumer.getRows() != pair.matmul.getM() || (n != columns && n != 2 * columns))
    return std::nullopt;
  const exec::Range whole = exec::rangeOf(pair.result());
  Parts parts;
  for (auto [index, input] : llvm::enumerate(pair.consumer.getInputs())) {
    const exec::Range range = exec::rangeOf(input);
    parts.push_back(-1);
    if (range.root != whole.root)
      continue;
    const int64_t offset =
        (range.offset - whole.offset) / elementBytes(pair.matmul.getShape().output);
    if (offset != 0 && offset != n - columns)
      return std::nullopt;
    parts.back() = offset / columns;
    for (Operation *user : pair.kernel.getBody()->getArgument(index).getUsers())
      if (auto load = dyn_cast<exec::LoadOp>(user);
          !load || load.getMap() != pair.mapOf(parts.back(), offset))
        return std::nullopt;
  }
  return llvm::count(parts, -1) < std::ssize(parts) ? std::optional(parts) : std::nullopt;
}

/// Whether a tile's stores could change what a later tile reads, or what a second run starts from.
bool storesTooEarly(Adjacent pair, AccessFinder &accesses) {
  const bool runsTwice = !pair.kernel.getOps<exec::ExpectOp>().empty();
  const size_t inputs = pair.consumer.getInputs().size();
  for (auto [index, output] : llvm::enumerate(pair.consumer.getOutputs())) {
    const auto changes = [&, store = accesses.find(output, true)](Value input) {
      return conflict(store, accesses.find(input, false));
    };
    const auto changesOther = [&](Value input) { return input != pair.result() && changes(input); };
    const bool readsBack = llvm::any_of(
        pair.kernel.getBody()->getArgument(inputs + index).getUsers(), llvm::IsaPred<exec::LoadOp>);
    if (llvm::any_of(pair.product.getInputs(), changes) ||
        (output != pair.result() && changes(pair.result())) ||
        (runsTwice && (readsBack || llvm::any_of(pair.consumer.getInputs(), changesOther))))
      return true;
  }
  return false;
}

/// Whether the kernel came from one `gpt.gelu` in its tanh form, between two whole buffers.
bool isTanhGelu(Adjacent pair) {
  const auto origins = dyn_cast<FusedLocWith<ArrayAttr>>(pair.kernel.getLoc());
  int tanhs = 0, erfs = 0;
  pair.kernel.walk([&](math::TanhOp) { ++tanhs; });
  pair.kernel.walk([&](math::ErfOp) { ++erfs; });
  const auto isLikeProduct = [&](Value buffer) {
    return buffer.getDefiningOp<exec::AllocOp>() && buffer.getType() == pair.result().getType();
  };
  return origins && tanhs == 1 && erfs == 0 &&
         llvm::equal(origins.getMetadata().getAsValueRange<StringAttr>(),
                     ArrayRef<StringRef>("gelu")) &&
         pair.consumer.getNumOperands() == 2 &&
         llvm::all_of(pair.consumer.getOperands(), isLikeProduct);
}

class EpilogueFuser {
public:
  EpilogueFuser(ModuleOp module, const FuseEpiloguesOptions &options)
      : symbols(module), options(options) {}

  void fuseIn(Block &entry) {
    const auto lifetimes = exec::scratchLifetimes(entry);
    const SmallVector<exec::LaunchOp> launches(entry.getOps<exec::LaunchOp>());
    AccessFinder accesses(symbols);
    for (int64_t time = 1; time < std::ssize(launches); ++time) {
      exec::LaunchOp product = launches[time - 1], consumer = launches[time];
      Adjacent pair{symbols.lookup<exec::MatmulOp>(product.getKernelAttr().getAttr()), product,
                    symbols.lookup<exec::KernelOp>(consumer.getKernelAttr().getAttr()), consumer};
      if (!pair.matmul || !pair.kernel || !takesEpilogue(pair.matmul) ||
          (options.cuda && !suitsTensorCores(pair.matmul, product, pair.kernel)))
        continue;
      const auto lifetime = lifetimes.find(exec::rangeOf(pair.result()).root);
      const std::optional<Parts> parts = findParts(pair);
      if (lifetime == lifetimes.end() || !parts || !worksOnTiles(pair.kernel) ||
          storesTooEarly(pair, accesses))
        continue;
      fuse(pair, *parts,
           lifetime->second.last > time &&
               !llvm::is_contained(consumer.getOutputs(), pair.result()));
      ++time;
    }
  }

  /// Erases the definitions whose every launch was fused.
  void eraseUnlaunched() {
    symbols.getOp()->walk([&](exec::LaunchOp launch) {
      replaced.remove(symbols.lookup(launch.getKernelAttr().getAttr()));
    });
    for (Operation *definition : replaced)
      symbols.erase(definition);
  }

private:
  /// Inserts a copy of `original` before the entry point that `user` is in.
  template <typename Op>
  Op copyOf(Op original, const Twine &name, Operation *user) {
    Op copy = original.clone();
    copy.setSymName(name.str());
    for (int number = 2; symbols.lookup(copy.getSymName()); ++number)
      copy.setSymName((name + "_" + Twine(number)).str());
    symbols.insert(copy, user->getParentOp()->getIterator());
    return copy;
  }

  /// A copy of the kernel in which one first argument, the product, replaces all its parts.
  exec::KernelOp makeEpilogue(Adjacent pair, const Parts &parts, bool keepsProduct) {
    exec::KernelOp epilogue =
        copyOf(pair.kernel, pair.kernel.getSymName() + "_epilogue", pair.product);
    epilogue.setProductParts(pair.matmul.getN() / pair.kernel.getColumns());
    epilogue.setKeepsProduct(keepsProduct);
    epilogue.setTanhGelu(isTanhGelu(pair));
    Block *body = epilogue.getBody();
    const Value product = body->insertArgument(
        0U, MemRefType::get(ShapedType::kDynamic, pair.matmul.getOutput()), epilogue.getLoc());
    for (size_t input = parts.size(); input-- > 0;) {
      if (parts[input] < 0)
        continue;
      Value argument = body->getArgument(1 + input);
      for (Operation *load : argument.getUsers())
        cast<exec::LoadOp>(load).setMap(pair.mapOf(parts[input], 0));
      argument.replaceAllUsesWith(product);
      body->eraseArgument(1 + input);
    }
    return epilogue;
  }

  void fuse(Adjacent pair, const Parts &parts, bool keepsProduct) {
    exec::KernelOp &epilogue =
        epilogues[{pair.kernel, parts, pair.matmul.getN(), keepsProduct, isTanhGelu(pair)}];
    if (!epilogue)
      epilogue = makeEpilogue(pair, parts, keepsProduct);

    SmallVector<Value> others;
    for (auto [input, part] : llvm::zip(pair.consumer.getInputs(), parts))
      if (part < 0)
        others.push_back(input);
    SmallVector<Type> types(ValueRange(others).getTypes());
    llvm::append_range(types, pair.consumer.getOutputs().getTypes());
    OpBuilder builder(pair.consumer);
    const ArrayAttr operands = builder.getTypeArrayAttr(types);
    exec::MatmulOp &fused = matmuls[{pair.matmul, epilogue, operands}];
    if (!fused) {
      fused = copyOf(pair.matmul, pair.matmul.getSymName() + "_" + pair.kernel.getSymName(),
                     pair.product);
      fused.setEpilogue(epilogue.getSymName());
      fused.setEpilogueOperandsAttr(operands);
      fused.setCutlass(options.cutlass);
    }

    exec::LaunchOp launch = pair.product;
    launch->moveBefore(pair.consumer);
    launch.setKernel(fused.getSymName());
    launch.getInputsMutable().append(others);
    launch.getOutputsMutable().append(pair.consumer.getOutputs());
    launch.setImmediatesAttr(pair.consumer.getImmediatesAttr());
    const Value workspaces[] = {launch.getWorkspace(), pair.consumer.getWorkspace()};
    pair.consumer.erase();
    builder.setInsertionPoint(launch);
    const int64_t floats =
        ceilDiv(fused.getWorkspaceBytes(options.cuda ? Backend::Cuda : Backend::Cpu,
                                        launch.getRowsAttr().getInt(), options.threads),
                elementBytes(ElementType::F32));
    launch.getWorkspaceMutable().assign(exec::AllocOp::create(
        builder, launch.getLoc(), MemRefType::get(floats, builder.getF32Type()), nullptr, false,
        nullptr));
    for (const Value workspace : workspaces)
      if (workspace && workspace.use_empty())
        workspace.getDefiningOp()->erase();
    replaced.insert(pair.matmul);
    replaced.insert(pair.kernel);
  }

  SymbolTable symbols;
  FuseEpiloguesOptions options;
  std::map<std::tuple<Operation *, Parts, uint64_t, bool, bool>, exec::KernelOp> epilogues;
  DenseMap<std::tuple<Operation *, Operation *, Attribute>, exec::MatmulOp> matmuls;
  llvm::SetVector<Operation *> replaced;
};

struct FuseEpilogues : impl::FuseEpiloguesBase<FuseEpilogues> {
  using Base::Base;

  void runOnOperation() override {
    EpilogueFuser fuser(getOperation(), {cuda, cutlass, threads});
    // These run too seldom, or on too few rows, to repay the compilation of epilogues of their own.
    static constexpr StringRef skipped[] = {entries::eval, entries::logits, entries::prefill,
                                            entries::decode};
    for (auto entry : getOperation().getOps<func::FuncOp>())
      if (!llvm::is_contained(skipped, entry.getName()))
        for (Block &block : entry.getBody())
          fuser.fuseIn(block);
    fuser.eraseUnlaunched();
  }
};

} // namespace
} // namespace gptc
