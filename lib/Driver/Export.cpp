// Writes a run as a Hugging Face folder. Nothing is compiled.
#include "Export.h"

#include "ExportAdapter.h"
#include "ExportWeights.h"
#include "Inference.h"
#include "MergeAdapterFolder.h"
#include "gptc/Frontend/Frontend.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/AdapterFolder.h"
#include "support/config/FamilyFiles.h"
#include "support/config/ModelExport.h"
#include "support/config/ModelFolder.h"
#include "support/run/Requests.h"
#include "support/run/SourceFiles.h"
#include "support/text/TokenizerFiles.h"
#include "support/weights/RunFolder.h"

#include <cmath>
#include <iostream>
#include <set>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Checks the weights against the model. transformers has no model without `model.bias`, so such a
/// model gets biases of zero.
void addMissingBiases(TensorFiles &weights, const Config &config) {
  if (externalShapes(config) != weights.shapes())
    throw InputError(strFormat("{}: the weights are not those of the model in {}", weights.origin(),
                               runFiles::config));
  if (!config.has(keys::model::bias) || config[keys::model::bias])
    return;
  const auto zeros = [](const Rectangle &, std::span<float> values) {
    std::ranges::fill(values, 0.0F);
  };
  for (const auto &[name, shape] : externalShapes(
           config.withAssignments(std::vector<std::string>{setTo(keys::model::bias, true)})))
    if (!weights.shapes().contains(name))
      weights.compute(name, shape, {zeros});
}

/// The tensors of the source model that are no part of the text model. A run does not store them.
TensorFiles findOtherTensors(const SavedModel &model, Config config) {
  const FamilyKeys &family = familyKeys(config[keys::model::modelType]);
  if (!family.files.hasOthers())
    return {};
  fs::path source = model.isHuggingFace ? model.folder
                    : model.base()      ? model.findBase().path
                                        : model.namedBase;
  // A run may have started from another run.
  for (std::set<fs::path> seen; source.empty() || isPresent(source / runFiles::config);) {
    if (!source.empty())
      config = loadRunConfig(source);
    if (!loadsWeights(config) || !seen.insert(source).second) {
      if (!family.textPart.empty())
        std::cerr << "warning: the run started from random weights, so the export has only the "
                     "text model's\n";
      return {};
    }
    source = config[keys::model::from];
  }
  if (isPresent(source))
    return ModelFolder(source).otherTensors();
  if (!family.textPart.empty())
    throw InputError(strFormat("the export needs the tensors that are no part of the text model, "
                               "but {} no longer exists; name the source model with --base",
                               source));
  std::cerr << "warning: " << source.native()
            << " no longer exists, so the export lacks any extra prediction layers; --base names "
               "the source model\n";
  return {};
}

/// The tokenizer to export: a tokenizer that gptc supports, or else a folder of files to copy.
struct ExportedTokenizer {
  std::optional<Tokenizer> known;
  fs::path foreign;
};

ExportedTokenizer chooseTokenizer(const ModelRequest &request, const SavedModel &model,
                                  int64_t vocabulary) {
  try {
    const std::optional<Tokenizer> tokenizer = request.tokenizerFor(model);
    if (request.tokenizer && !tokenizer->fits(vocabulary))
      throw InputError(strFormat("--tokenizer has {}, but the model's vocabulary has only {}; name "
                                 "the tokenizer that made the run's data",
                                 formatCount(tokenizer->size(), "token"), formatCount(vocabulary)));
    return {tokenizer, {}};
  } catch (const UnsupportedTokenizer &) {
    if (!request.tokenizer)
      throw;
    const fs::path path = fs::absolute(*request.tokenizer);
    return {std::nullopt, fs::is_directory(path) ? path : path.parent_path()};
  }
}

/// Files that transformers would read instead of, or along with, the exported files.
std::vector<const char *> conflictingFiles(std::span<const std::string> oldShards) {
  std::vector<const char *> names{runFiles::weights,
                                  runFiles::weightsIndex,
                                  runFiles::generation,
                                  runFiles::tokenizer,
                                  ModelFolder::graphName,
                                  AdapterFolder::configName,
                                  AdapterFolder::weightsName,
                                  ModelFolder::configName,
                                  "tokenizer.json",
                                  "tokenizer.model",
                                  "vocab.json",
                                  "merges.txt"};
  llvm::append_range(names, companionFiles);
  for (const std::string &name : oldShards)
    names.push_back(name.c_str());
  return names;
}

WeightsFormat formatOf(const Arguments &arguments) {
  const std::map<std::string, ElementType> types{
      {"fp32", ElementType::F32}, {"bf16", ElementType::BF16}, {"fp16", ElementType::F16}};
  const std::string type = arguments.value("--dtype").value_or("fp32");
  if (!types.contains(type))
    throw InputError(strFormat("--dtype is '{}', expected fp32, bf16 or fp16", type));
  const std::string size = arguments.value("--max-shard-size").value_or("5GB");
  const std::optional<double> bytes = parseBytes(size);
  if (!bytes || !std::isfinite(*bytes) || *bytes < 1 || *bytes > 0x1p62)
    throw InputError(strFormat("--max-shard-size is '{}', expected a size such as 2GB", size));
  return {types.at(type), static_cast<int64_t>(*bytes)};
}

/// Refuses to write over a base or an adapter, even with --force.
void protectSources(const SavedModel &model, const fs::path &folder) {
  const auto isFolder = [&](const fs::path &other) {
    std::error_code ignored;
    return fs::equivalent(folder, other, ignored);
  };
  if (isFolder(model.adapter))
    throw InputError(strFormat("-o {} is the adapter itself; name another folder", folder));
  const std::optional<Base> base = model.base();
  // Finding the base reads all of it, so do that only for a folder that could be the base.
  if (base ? isFolder(base->path) ||
                 (isPresent(folder / ModelFolder::configName) && isFolder(model.findBase().path))
           : isFolder(model.folder))
    throw InputError(strFormat("-o {} is the {}'s base model; name another folder", folder,
                               base ? "run" : "adapter"));
}

/// Gives the export the template that the run trained with, in place of its tokenizer's.
void replaceTemplate(const fs::path &file, const fs::path &folder) {
  writeFileAtomically(folder / ChatTokenizer::templateName, readFile(file));
  // Some readers prefer a template in this file.
  const fs::path settings = folder / "tokenizer_config.json";
  if (!isPresent(settings))
    return;
  nlohmann::json stated = parsePythonObject(readFile(settings), settings);
  if (stated.erase("chat_template") > 0)
    writeFileAtomically(settings, printJson(stated, 2) + '\n');
}

} // namespace

CommandSyntax exportSyntax() {
  return ModelRequest::withOptions(
      {"export",
       "MODEL -o DIR",
       "Writes a run, or a PEFT adapter merged with its base, as a Hugging Face folder",
       {{"-o", "DIR", "A new or empty folder"},
        {"--adapter", "", "Write a LoRA run's adapters as PEFT's folder, instead of merging them"},
        {"--dtype", "TYPE", "The weights' type: fp32 (the default), bf16 or fp16"},
        {"--max-shard-size", "SIZE", "Split the weights into files of this size (default 5GB)"},
        {"--force", "", "Accept any other folder, and replace the model in it"}}});
}

int runExport(const Arguments &arguments) {
  const ModelRequest request(arguments);
  const fs::path folder = arguments.required("-o", "the folder to write");
  const WeightsFormat format = formatOf(arguments);
  const SavedModel model = request.find();
  const bool ofPeft = !model.adapter.empty();
  if (ofPeft && model.isFromRun())
    throw InputError(
        strFormat("--base {} is a run; export it, and name that folder", model.folder));
  if (ofPeft ? arguments.flag("--adapter") : !model.isFromRun())
    throw InputError(strFormat("{} is a Hugging Face folder already; name a run", request.source));
  if (isPresent(folder / runFiles::config))
    throw InputError(
        strFormat("-o {} already holds something: a run; name another folder", folder));

  for (fs::path inner = fs::weakly_canonical(fs::absolute(folder)); inner.has_relative_path();
       inner = inner.parent_path())
    if (isRunFile(inner.filename()) && isPresent(inner.parent_path() / runFiles::config))
      throw InputError(strFormat("-o {} is a part of a run; name another folder", folder));

  const Config config = ofPeft ? configOfHuggingFaceModel(model) : loadRunConfig(model.folder);
  const auto [tokenizer, foreign] = chooseTokenizer(request, model, config[keys::model::vocabSize]);
  const std::optional<int64_t> end = tokenizer ? tokenizer->endToken() : std::nullopt;
  const fs::path source = ofPeft ? model.folder : model.folder / runFiles::source;
  const bool described = isPresent(source / ModelFolder::configName);
  const bool ofGraph = config.has(keys::model::graph);
  const std::string description =
      ofGraph
          ? "{}"
          : huggingFaceConfig(config, end,
                              described ? ModelFolder(source / ModelFolder::configName).otherKeys()
                                        : nlohmann::json::object(),
                              format.type);
  std::optional<AdapterExport> adapter;
  if (ofGraph && arguments.flag("--adapter"))
    throw InputError(
        "PEFT cannot load an adapter for 'model.graph'; leave --adapter out to merge it");
  if (arguments.flag("--adapter"))
    adapter.emplace(model, config);
  TensorFiles weights = adapter  ? TensorFiles()
                        : ofPeft ? mergeAdapterFolder(model, config)
                                 : model.tensors();
  if (!adapter) {
    addMissingBiases(weights, config);
    weights.add(findOtherTensors(model, config));
    adoptPublishedNames(weights, familyKeys(config[keys::model::modelType]));
  }

  protectSources(model, folder);

  const std::vector<std::string> oldShards = shardsIn(folder);
  const std::vector<const char *> rivals = conflictingFiles(oldShards);
  FolderOutput{folder, arguments.flag("--force"), false, rivals}.write([&](const fs::path &draft) {
    copyModelFiles(source, draft, [&](const std::string &name) {
      return !request.tokenizer || !isTokenizerFile(name);
    });
    writeFileAtomically(draft / ModelFolder::configName, description);
    if (const fs::path file = model.folder / runFiles::generation; isPresent(file))
      writeFileAtomically(draft / runFiles::generation,
                          huggingFaceGenerationConfig(file, description, end));
    if (tokenizer)
      tokenizer->exportTo(draft, config[keys::train::seqLen]);
    else if (!foreign.empty())
      copyModelFiles(foreign, draft, isTokenizerFile);
    // Converters to other formats read SentencePiece's own file.
    if (tokenizer && request.tokenizer && fs::is_directory(*request.tokenizer))
      copyModelFiles(*request.tokenizer, draft,
                     [](const std::string &name) { return name == "tokenizer.model"; });
    if (const fs::path own = source / ChatTokenizer::templateName;
        isPresent(own) && !request.tokenizer)
      replaceTemplate(own, draft);
    // The tokenizer's export has read this file, but transformers would take it for a whole
    // model's.
    if (adapter || ofGraph)
      fs::remove(draft / ModelFolder::configName);
    if (ofGraph)
      writeFileAtomically(draft / ModelFolder::graphName, sizeGraph(config).standalone);
    if (adapter)
      adapter->write(draft, format.type);
    else
      exportWeights(weights, format, draft);
  });
  std::cout << "wrote " << folder.native() << " from " << model.weights.native()
            << (ofPeft ? " and " + model.adapter.native() : "") << "\n";
  std::vector<std::string> copied;
  for (const fs::path &file : listFolder(source))
    if (file.filename() != ModelFolder::configName && isPresent(folder / file.filename()))
      copied.push_back(file.filename());
  if (!copied.empty() && !ofPeft)
    std::cout << "with these files of 'model.from': " << join(copied, ", ") << "\n";
  for (const std::string &note : adapter ? adapter->notes() : std::vector<std::string>())
    std::cout << "note: " << note << "\n";
  if (!findTokenizerFile(folder))
    std::cerr
        << "warning: the run has no tokenizer, so neither has the export; --tokenizer names one\n";
  return 0;
}

} // namespace gptc
