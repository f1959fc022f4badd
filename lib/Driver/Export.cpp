// Copies a run's weights into a Hugging Face folder, a band of rows at a time. Nothing is compiled.
#include "Export.h"

#include "gptc/Frontend/Frontend.h"
#include "support/Error.h"
#include "support/Format.h"
#include "support/ModelExport.h"
#include "support/Requests.h"
#include "support/RunFolder.h"

#include <iostream>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// What transformers expects. It has no model without biases, so those are given as zeros.
TensorShapes expectedShapes(const Config &config, const TensorFiles &weights) {
  if (externalShapes(config) != weights.shapes())
    throw InputError(
        concat(weights.origin(), ": the weights are not those of the model in ", runFiles::config));
  if (!config.has("model.bias") || config.flag("model.bias"))
    return weights.shapes();
  return externalShapes(config.withAssignments(std::vector<std::string>{"model.bias=true"}));
}

void writeWeights(const TensorFiles &weights, const TensorShapes &shapes, const fs::path &file) {
  std::vector<SafetensorsWriter::Tensor> header;
  for (const auto &[name, shape] : shapes)
    header.push_back({name, shape});
  SafetensorsWriter writer(file, header, {{"format", "pt"}});
  std::vector<float> values;
  for (const auto &[name, shape] : shapes) {
    const Rectangle whole = Rectangle::whole(shape);
    for (int64_t row = 0; row < whole.rows; row += whole.bandRows()) {
      const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
      values.assign(band.size(), 0);
      if (weights.shapes().contains(name))
        weights.read(name, band, values);
      writer.append(values);
    }
  }
  writer.commit();
}

} // namespace

int runExport(std::span<const std::string> words) {
  const Arguments arguments(words, {"-o", "--checkpoint", "--tokenizer"}, {});
  const ModelRequest request(arguments);
  const fs::path folder = arguments.required("-o", "the folder to write");
  const SavedModel model = request.find();
  if (!model.isFromRun())
    throw InputError(concat(request.source, " is a Hugging Face folder already; name a run"));
  const bool existed = isPresent(folder);
  if (existed && (!fs::is_directory(folder) || !listFolder(folder).empty()))
    throw InputError(concat("-o ", folder, " already holds something; name a new or empty folder"));

  const Config config = loadRunConfig(model.folder);
  const std::optional<Tokenizer> tokenizer = request.tokenizerFor(model);
  if (const int64_t vocabulary = config.integer("model.vocab_size");
      request.tokenizer && tokenizer && !tokenizer->fits(vocabulary))
    throw InputError(concat("--tokenizer has ", formatCount(tokenizer->size(), "token"),
                            ", but the model's vocabulary has only ", formatCount(vocabulary),
                            "; name the tokenizer that made the run's data"));
  // Bytes and characters end a document with a newline, which is no place to stop generating.
  const bool hasEndToken = tokenizer && tokenizer->kind() == std::string_view("bpe");
  const std::string description =
      huggingFaceConfig(config, hasEndToken ? tokenizer->endOfDocument() : std::nullopt);
  const TensorFiles weights = model.tensors();
  const TensorShapes shapes = expectedShapes(config, weights);

  makeFolder(folder);
  try {
    writeWeights(weights, shapes, folder / runFiles::weights);
    writeFileAtomically(folder / "config.json", description);
    if (tokenizer)
      tokenizer->exportTo(folder);
    copyGenerationConfig(model.folder, folder);
  } catch (...) {
    std::error_code ignored;
    for (const fs::path &entry : existed ? listFolder(folder) : std::vector{folder})
      fs::remove_all(entry, ignored);
    throw;
  }

  std::cout << "wrote " << folder.native() << " from " << model.weights.native() << "\n";
  if (!tokenizer)
    std::cerr
        << "warning: the run has no tokenizer, so neither has the export; --tokenizer names one\n";
  return 0;
}

} // namespace gptc
