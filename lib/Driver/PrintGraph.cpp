#include "PrintGraph.h"

#include "gptc/Frontend/Frontend.h"
#include "gptc/Transforms/Optimizers.h"
#include "support/system/Seal.h"

namespace gptc {
namespace {

/// A family's graph gets a name for its sequence length, which shows in how its text changes with
/// that length. A step of a whole chunk also shows the sizes that count chunks.
std::string printModel(const Config &config) {
  if (config.has(keys::model::graph))
    return sizeGraph(config).standalone;
  constexpr int64_t chunk = 64;
  const int64_t length = config[keys::train::seqLen];
  std::string graph = printForwardGraph(config);
  for (const int64_t other : {length - chunk, length - 1}) {
    if (other < 2)
      continue;
    Config shorter = config;
    shorter.set(keys::train::seqLen, other);
    if (const auto named = nameSequenceLength(graph, length, printForwardGraph(shorter), other))
      return *named;
  }
  return graph;
}

std::string printUnsealed(const Config &config, const std::string &form) {
  const auto ownOr = [&](TypedKey<std::string> source, llvm::StringRef usual) {
    return config.has(source) ? config[source] : usual.str();
  };
  if (form == "objective")
    return ownOr(keys::objective::graphSource, dpoGraph());
  if (form == "optimizer")
    return ownOr(keys::optimizer::graphSource, adamWGraph());
  if (form == "mlir")
    return printModel(config);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::string text;
  llvm::raw_string_ostream out(text);
  buildTrainingGraph(context, config)->print(out);
  return text;
}

} // namespace

std::string printGraph(const Config &config, const std::string &form) {
  const std::string text = printUnsealed(config, form);
  llvm::StringRef graph = text;
  if (const auto [body, last] = graph.rtrim().rsplit('\n'); last.starts_with("// gptc-seal:"))
    graph = body;
  return strFormat("{}\n// {}\n", graph.rtrim().str(), blankSeal("graph"));
}

} // namespace gptc
