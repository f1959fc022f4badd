#include "GraphFile.h"

#include "GraphLimits.h"
#include "gptc/Dialect/Gpt/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Suggest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <filesystem>

using namespace mlir;

namespace gptc {

namespace {

std::string quoteLine(Location location, StringRef message, CompileConfig config) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  const auto *graph = llvm::find_if(keys::allGraphs, [&](const keys::GraphKeys &each) {
    return place && config.has(each.source) && place.getFilename() == config.fileOf(each);
  });
  if (graph == std::end(keys::allGraphs))
    return lineOf(location) + message.str();
  std::string text = strFormat("{}:{}:{}: {}", place.getFilename().str(), place.getLine(),
                               place.getColumn(), message.str());
  const std::string source = config[graph->source];
  unsigned number = 0;
  for (const StringRef line : llvm::split(source, '\n')) {
    constexpr size_t longestShown = 400;
    if (++number != place.getLine() || line.size() > longestShown)
      continue;
    std::string margin = line.take_front(std::max(place.getColumn(), 1U) - 1).str();
    std::ranges::replace_if(margin, [](char each) { return each != '\t'; }, ' ');
    text += strFormat("\n  {}\n  {}^", line.rtrim().str(), margin);
  }
  return text;
}

/// MLIR's error for an unknown op suggests no alternatives, so add a "did you mean" hint.
std::string suggestOp(StringRef message, MLIRContext &context) {
  if (!message.consume_front("custom op '") || !message.contains("' is unknown"))
    return "";
  std::vector<std::string> names;
  for (const RegisteredOperationName name : context.getRegisteredOperationsByDialect("gpt"))
    if (!name.hasTrait<gpt::Internal>())
      names.push_back(name.getStringRef().str());
  return didYouMean(message.split('\'').first, names);
}

/// MLIR's floats need a decimal point: it parses 1e-6 as the integer 1, and then fails on the rest.
std::string suggestFloat(Location location, StringRef source) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  unsigned number = 0;
  for (const StringRef line : llvm::split(source, '\n')) {
    SmallVector<StringRef> parts;
    if (place && ++number == place.getLine() &&
        llvm::Regex("[ =<,[(]-?([0-9]+)([eE][-+]?[0-9]+)").match(line.split("//").first, &parts))
      return strFormat("; a float needs a point, so write {}.0{}", parts[1].str(), parts[2].str());
  }
  return "";
}

func::FuncOp forwardOf(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(gpt::forwardName);
}

void requireAgreement(ModuleOp module, CompileConfig config, CompileKey<int64_t> key,
                      int64_t size) {
  if (config.has(key) && config[key] != size)
    throw InputError(
        strFormat("{}the graph is written for '{}' {}, but that is {}; change one of them{}",
                  lineOf(forwardOf(module).getLoc()), key, size, config[key],
                  key == keys::train::seqLen ? ", or write {seq_len} for that size" : ""));
}

/// A graph that ignored the key would train across documents without a sign of it.
void requireDocumentMasks(ModuleOp module) {
  func::FuncOp forward = forwardOf(module);
  if (llvm::none_of(forward.getArguments(), [&](BlockArgument argument) {
        return gpt::batchInputName(forward, argument.getArgNumber()) == gpt::documentStartsName;
      }))
    throw InputError(strFormat(
        "{}'{}' is true, but the graph does not take the documents; give @forward the argument "
        "`%starts: !ids {{{} = \"{}\"}}` and write `documents %starts` in each gpt.attention and "
        "gpt.positions, as custom-models.md shows; except for DPO, you may instead set the key to "
        "false",
        lineOf(forward.getLoc()), keys::data::maskDocuments, gpt::inputAttrName.str(),
        gpt::documentStartsName.str()));
  Operation *unmasked = nullptr;
  forward.walk([&](gpt::AttentionOp op) { unmasked = op.getDocumentStarts() ? unmasked : op; });
  forward.walk([&](gpt::Recurrent op) { unmasked = op.getDocuments() ? unmasked : op; });
  if (unmasked)
    throw InputError(strFormat("{}'{}' is true, but this {} has no `documents`",
                               lineOf(unmasked->getLoc()), keys::data::maskDocuments,
                               unmasked->getName().getStringRef().str()));
}

} // namespace

OwningOpRef<ModuleOp> parseGraph(MLIRContext &context, CompileConfig config,
                                 const std::string &source, const std::string &file,
                                 function_ref<LogicalResult(ModuleOp)> check) {
  checkGraphLimits(source, file);
  context.loadDialect<gpt::GptDialect, func::FuncDialect>();
  context.printOpOnDiagnostic(false);
  std::string error;
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (!error.empty())
      return;
    diagnostic << suggestOp(diagnostic.str(), context)
               << suggestFloat(diagnostic.getLocation(), source);
    error = describeDiagnostic(diagnostic, config);
  });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, ParserConfig(&context), file);
  if (!module || failed(check(*module)))
    throw InputError(error);
  return module;
}

SizedGraph sizeGraph(CompileConfig config) {
  NamedIntegers given = config[keys::model::sizes];
  const std::pair<const char *, CompileKey<int64_t>> ofKeys[] = {
      {seqLenName, keys::train::seqLen}, {vocabSizeName, keys::model::vocabSize}};
  for (const auto &[name, key] : ofKeys) {
    if (given.contains(name))
      throw InputError(strFormat("'{}.{}' is not a key; set '{}'", keys::model::sizes, name, key));
    if (config.has(key))
      given[name] = config[key];
  }
  const std::string file = config.fileOf(keys::modelGraph);
  SizedGraph graph(config[keys::model::graphSource], given, file);
  for (const auto &[name, size] : config[keys::model::sizes])
    if (!graph.used.contains(name))
      throw InputError(strFormat("{} does not use the size '{}' of '{}'{}", file, name,
                                 keys::model::sizes,
                                 didYouMean(name, {graph.used.begin(), graph.used.end()})));
  return graph;
}

std::string lineOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  return strFormat("{}:{}: ", std::filesystem::path(place.getFilename().str()).filename(),
                   place.getLine());
}

std::string describeDiagnostic(const Diagnostic &diagnostic, CompileConfig config) {
  std::string text = quoteLine(diagnostic.getLocation(), diagnostic.str(), config);
  for (const Diagnostic &note : diagnostic.getNotes())
    text += "\n" + quoteLine(note.getLocation(), "note: " + note.str(), config);
  return text;
}

OwningOpRef<ModuleOp> readGraph(MLIRContext &context, CompileConfig config) {
  OwningOpRef<ModuleOp> module = parseGraph(context, config, sizeGraph(config).text,
                                            config.fileOf(keys::modelGraph), checkGraphRules);
  requireAgreement(*module, config, keys::train::seqLen,
                   gpt::shapeOf(forwardOf(*module).getArgument(0)).back());
  if (config[keys::data::maskDocuments])
    requireDocumentMasks(*module);
  return module;
}

GraphSizes measureGraph(CompileConfig config) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  const OwningOpRef<ModuleOp> module = readGraph(context, config);
  func::FuncOp forward = forwardOf(*module);
  int64_t width = 1;
  forward.walk([&](gpt::EmbeddingOp op) { width = std::max(width, gpt::shapeOf(op).back()); });
  const int64_t vocabulary = cast<ShapedType>(forward.getResultTypes()[1]).getShape().back();
  requireAgreement(*module, config, keys::model::vocabSize, vocabulary);
  requireAgreement(*module, config, keys::model::hiddenSize, width);
  return {vocabulary, width};
}

} // namespace gptc
