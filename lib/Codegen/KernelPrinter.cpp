#include "KernelPrinter.h"

#include "Factories.h"
#include "Literals.h"
#include "mlir/Support/IndentedOstream.h"
#include "support/base/Format.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;

namespace gptc {
namespace {

/// Row indices are never negative, so C++'s truncating division matches the map's floor division.
std::string indexText(AffineExpr expr, StringRef symbol, bool nested = false) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return std::to_string(constant.getValue());
  if (isa<AffineDimExpr>(expr))
    return "row";
  if (isa<AffineSymbolExpr>(expr))
    return strFormat("int64_t{{{}}}", symbol);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  const AffineExprKind kind = binary.getKind();
  const bool sum = kind == AffineExprKind::Add;
  const char *sign = sum                           ? "+"
                     : kind == AffineExprKind::Mul ? "*"
                     : kind == AffineExprKind::Mod ? "%"
                                                   : "/";
  const std::string text = strFormat("{} {} {}", indexText(binary.getLHS(), symbol, !sum), sign,
                                     indexText(binary.getRHS(), symbol, !sum));
  return nested ? "(" + text + ")" : text;
}

class KernelPrinter {
public:
  KernelPrinter(exec::KernelOp kernel, Backend backend, llvm::raw_ostream &stream)
      : kernel(kernel), backend(backend), out(stream) {}

  LogicalResult printForTiles() {
    onTiles = true;
    out << "struct " << kernel.getSymName() << "_tiles {\n";
    out.indent() << "static constexpr EpilogueShape shape" << literalOf(kernel.getEpilogueShape())
                 << ";\n\ntemplate <typename Team>\nstatic "
                 << (backend == Backend::Cuda ? "GPTC_DEVICE void run(const Team &team"
                                              : "void run(const Team team")
                 << declareParameters() << ") {\n";
    out.indent();
    const LogicalResult result = printBody();
    out.unindent() << "};\n\n";
    return result;
  }

  LogicalResult printForRows() {
    kernel.walk([&](exec::LoadOp load) { held = load.getHeld() ? load : held; });
    const StringRef name = kernel.getSymName();
    out << "using " << name << "_team = Team<" << kernel.getColumns();
    if (backend == Backend::Cuda) {
      if (!kernel.getTeam())
        return kernel.emitError("has not been configured for CUDA");
      out << ", " << llvm::interleaved(*kernel.getTeam()) << (held ? ", /*Holds=*/true" : "")
          << ">;\n__global__ void __launch_bounds__(" << name << "_team::blockThreads";
      if (kernel.getRegisters())
        out << strFormat(", {}_team::blocksWith<{}>", name, *kernel.getRegisters());
      out << ")\n";
    } else {
      out << ">;\nvoid ";
    }
    out << name << "(Rows rows" << declareParameters() << ") {\n";
    out.indent() << name << "_team team(rows);\n";
    const LogicalResult result = printBody();
    out << "\n";
    return result;
  }

private:
  LogicalResult printBody() {
    int64_t offset = 0;
    for (exec::SumRowsOp sum : kernel.getSums()) {
      out << strFormat("auto {} = team.{}Sum({});\n", names[sum.getBuffer()],
                       sum.getPerColumn() ? "column" : "scalar", offset);
      offset += partialFloats(sum.getShape().columns);
    }
    out << (onTiles && backend == Backend::Cuda ? "GPTC_UNROLL_BY(1)\n" : "")
        << "for (int64_t row = team.firstRow(); row < team.endRow(); row += team.rowStep()) {\n";
    out.indent();
    if (held)
      out << "const auto held = team.hold(" << address(held.getBuffer(), held.getMap()) << ");\n";
    const LogicalResult result = printBlock(*kernel.getBody());
    out.unindent() << "}\n";
    for (exec::SumRowsOp sum : kernel.getSums())
      out << names[sum.getBuffer()] << ".finish();\n";
    out.unindent() << "}\n";
    return result;
  }

  std::string declareParameters() {
    std::string text;
    llvm::StringMap<int> counts;
    for (BlockArgument argument : kernel.getBody()->getArguments()) {
      const auto name = [&](StringRef role) {
        return names[argument] = (role + Twine(counts[role]++)).str();
      };
      const auto usedBy = [&](auto test) { return llvm::any_of(argument.getUsers(), test); };
      auto buffer = dyn_cast<MemRefType>(argument.getType());
      if (onTiles && backend == Backend::Cpu && argument.getArgNumber() == 0)
        continue; // The team has the product.
      if (!buffer)
        text += strFormat(", {} {}", typeName(argument.getType()), name("imm"));
      else if (usedBy(llvm::IsaPred<exec::SumRowsOp>))
        name("total");
      else if (usedBy(llvm::IsaPred<exec::StoreOp>))
        text += strFormat(", {} *{}", typeName(buffer.getElementType()), name("out"));
      else
        text += strFormat(", const {} *{}", typeName(buffer.getElementType()), name("in"));
    }
    return text;
  }

  static bool inSweep(Block *block) { return isa<exec::SweepOp>(block->getParentOp()); }

  /// `value` as an operand of `user`: a row's scalar is spread over the lanes inside a sweep.
  std::string use(Value value, Operation *user) {
    const bool spread = inSweep(user->getBlock()) && !inSweep(value.getParentBlock());
    return spread ? "lanes.splat(" + names.at(value) + ")" : names.at(value);
  }

  std::string address(Value buffer, AffineMap map, Value index = nullptr) {
    const AffineExpr start = exec::rowStart(map);
    if (start == 0)
      return names.at(buffer);
    return names.at(buffer) + " + " + indexText(start, index ? names.at(index) : "");
  }

  /// The expression for `op`'s result, or nothing if it is not supported.
  std::string expression(Operation *op) {
    const auto operand = [&](unsigned index) { return use(op->getOperand(index), op); };
    const auto infix = [&](StringRef sign) -> std::string {
      return sign.empty() ? "" : strFormat("{} {} {}", operand(0), sign, operand(1));
    };
    const auto call = [&](StringRef function) -> std::string {
      return strFormat("math::{}({})", function,
                       llvm::join(llvm::map_range(llvm::seq(op->getNumOperands()), operand), ", "));
    };
    const bool fast = kernel.getFast() && inSweep(op->getBlock());
    const auto comparison = [&](StringRef predicate) {
      // Compare the last two letters: float predicates start with "o", and integer predicates with
      // "s", except "eq".
      return infix(llvm::StringSwitch<StringRef>(predicate.take_back(2))
                       .Case("lt", "<")
                       .Case("le", "<=")
                       .Case("eq", "==")
                       .Default(""));
    };
    return llvm::TypeSwitch<Operation *, std::string>(op)
        .Case([&](arith::AddFOp) { return infix("+"); })
        .Case<arith::SubFOp, arith::SubIOp>([&](auto) { return infix("-"); })
        .Case<arith::MulFOp, arith::MulIOp>([&](auto) { return infix("*"); })
        .Case([&](arith::DivFOp) { return fast ? call("fastDivide") : infix("/"); })
        .Case([&](math::ExpOp) { return call(fast ? "fastExp" : "exp"); })
        .Case([&](math::ErfOp) { return call(fast ? "fastErf" : "erf"); })
        .Case([&](exec::ExpectOp) -> std::string {
          return onTiles ? strFormat("team.expect(row, {}, {})", operand(0), operand(1))
                         : operand(0);
        })
        .Case([&](arith::NegFOp) { return "-(" + operand(0) + ")"; })
        .Case<arith::CmpFOp, arith::CmpIOp>(
            [&](auto compare) { return comparison(stringifyEnum(compare.getPredicate())); })
        .Case([&](arith::SelectOp select) -> std::string {
          if (inSweep(select.getCondition().getParentBlock()))
            return call("select");
          return strFormat("{} ? {} : {}", names.at(select.getCondition()), operand(1), operand(2));
        })
        .Case([&](arith::SIToFPOp) { return call("toFloat"); })
        .Case([&](arith::FPToSIOp) { return call("toInt"); })
        .Case([&](exec::RoundOp round) {
          return call(strFormat("rounded<{}>", typeName(round.getHalf())));
        })
        .Case([&](math::PowFOp) { return call("pow"); })
        .Case<math::LogOp, math::SqrtOp, math::TanhOp, math::SinOp, math::CosOp>(
            [&](auto) { return call(op->getName().stripDialect()); })
        .Case([&](exec::LoadOp load) -> std::string {
          if (onTiles && load.getBuffer() == kernel.getBody()->getArgument(0))
            return strFormat("team.product(row, lanes, {})",
                             load.getMap().compose({0, 0}).front() / kernel.getColumns());
          if (!onTiles && load.getHeld())
            return "held.load(lanes)";
          return strFormat("{}({})", inSweep(op->getBlock()) ? "lanes.load" : "loadScalar",
                           address(load.getBuffer(), load.getMap(), load.getIndex()));
        })
        .Case([&](exec::IndexOp index) -> std::string {
          if (exec::variesWithColumn(index.getMap()))
            return "lanes.columns()";
          return "static_cast<int32_t>(" + indexText(index.getMap().getResult(0), "") + ")";
        })
        .Case([&](exec::IsColumnOp test) {
          return "lanes.isColumn(" + names.at(test.getColumn()) + ")";
        })
        .Case([&](exec::RowKeyOp key) -> std::string {
          const std::string slice =
              key.getSlice() ? strFormat(", {{{}}}", llvm::interleaved(*key.getSlice()).str()) : "";
          return strFormat("rowKey({}, {}, row, {}{})", operand(0), operand(1),
                           key.getRowsPerSample(), slice);
        })
        .Case([&](exec::UniformOp uniform) {
          return "math::uniform(" + names.at(uniform.getKey()) + ", lanes.columns())";
        })
        .Default(std::string());
  }

  void define(Value value, StringRef text) {
    out << "const auto " << (names[value] = "v" + std::to_string(values++)) << " = " << text
        << ";\n";
  }

  LogicalResult printSweep(exec::SweepOp sweep) {
    SmallVector<std::string> reducers;
    for (auto [index, logSumExp] : llvm::enumerate(sweep.getLogSumExp())) {
      const bool max = sweep.getMax() && (*sweep.getMax())[index];
      reducers.push_back("reduce" + std::to_string(reductions));
      out << "auto " << reducers.back() << " = team."
          << (max                ? "max"
              : !logSumExp       ? "sum"
              : kernel.getFast() ? "fastLogSumExp"
                                 : "logSumExp")
          << (onTiles ? strFormat("(row, {});\n", reductions) : "();\n");
      ++reductions;
    }
    const auto tests = sweep.getOps<exec::IsColumnOp>();
    out << "team.sweep(" << (tests.empty() ? "" : names.at((*tests.begin()).getColumn()) + ", ")
        << "[&](auto lanes) "
        // The CPU calls such a body twice, which would keep it from being inlined.
        << (backend == Backend::Cpu && !tests.empty() ? "__attribute__((always_inline)) {\n"
                                                      : "{\n");
    out.indent();
    if (failed(printBlock(*sweep.getBody())))
      return failure();
    Operation *yield = sweep.getBody()->getTerminator();
    for (auto [reducer, value] : llvm::zip(reducers, yield->getOperands()))
      out << reducer << ".add(lanes, " << use(value, yield) << ");\n";
    if (!deferredStores.empty())
      out << "return [=] {\n" << std::exchange(deferredStores, "") << "};\n";
    out.unindent() << "});\n";
    for (auto [reducer, result] : llvm::zip(reducers, sweep.getResults()))
      define(result, reducer + ".finish()");
    return success();
  }

  LogicalResult printOp(Operation *op) {
    const bool lanes = inSweep(op->getBlock());
    if (exec::variesWithColumn(op).value_or(lanes) != lanes)
      return op->emitOpError("is on the wrong side of a sweep; the kernel must be staged first");

    if (auto sweep = dyn_cast<exec::SweepOp>(op))
      return printSweep(sweep);
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      auto real = dyn_cast<FloatAttr>(constant.getValue());
      names[constant] = real ? floatLiteral(static_cast<float>(real.getValueAsDouble()))
                             : std::to_string(cast<IntegerAttr>(constant.getValue()).getInt());
    } else if (auto store = dyn_cast<exec::StoreOp>(op)) {
      const std::string text =
          strFormat("{}({}, {});\n", lanes ? "lanes.store" : "team.storeScalar",
                    address(store.getBuffer(), store.getMap()), use(store.getValue(), op));
      if (lanes && backend == Backend::Cuda)
        deferredStores += "  " + text;
      else
        out << text;
    } else if (auto sum = dyn_cast<exec::SumRowsOp>(op)) {
      out << names.at(sum.getBuffer()) << (lanes ? ".add(lanes, " : ".add(")
          << use(sum.getValue(), op) << ");\n";
    } else if (const std::string text = expression(op); !text.empty()) {
      define(op->getResult(0), text);
    } else {
      return op->emitOpError("cannot be emitted");
    }
    return success();
  }

  LogicalResult printBlock(Block &block) {
    for (Operation &op : block)
      if (!isa<exec::YieldOp>(op) && failed(printOp(&op)))
        return failure();
    return success();
  }

  exec::KernelOp kernel;
  Backend backend;
  bool onTiles = false; ///< Whether the kernel is being printed as an epilogue.
  exec::LoadOp held;    ///< One of the loads of the row that the kernel holds, if it holds one.
  std::string deferredStores; ///< The stores of the CUDA sweep that is being printed.
  raw_indented_ostream out;
  DenseMap<Value, std::string> names;
  int values = 0, reductions = 0;
};

} // namespace

LogicalResult printKernel(exec::KernelOp kernel, Backend backend, llvm::raw_ostream &out) {
  // Under CUDA, an epilogue may also run as a kernel of its own.
  const bool epilogue = kernel.getProductParts().has_value();
  if ((!epilogue || backend == Backend::Cuda) &&
      failed(KernelPrinter(kernel, backend, out).printForRows()))
    return failure();
  return epilogue ? KernelPrinter(kernel, backend, out).printForTiles() : success();
}

} // namespace gptc
