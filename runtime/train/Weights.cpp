// Loads and saves a band of rows at a time, so no host ever holds a second copy of the model.
#include "runtime/train/Weights.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/Pieces.h"
#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <iostream>

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::string withoutPrefix(const std::string &name, const Manifest &manifest) {
  return name.substr(name.starts_with(manifest.optionalPrefix) ? manifest.optionalPrefix.size()
                                                               : 0);
}

/// `*` matches one whole component.
bool matches(std::string_view pattern, std::string_view name) {
  const size_t patternDot = pattern.find('.'), nameDot = name.find('.');
  const std::string_view head = pattern.substr(0, patternDot);
  if (head != "*" && head != name.substr(0, nameDot))
    return false;
  if (patternDot == std::string_view::npos || nameDot == std::string_view::npos)
    return patternDot == nameDot;
  return matches(pattern.substr(patternDot + 1), name.substr(nameDot + 1));
}

void addProblem(std::vector<std::string> &problems, const char *kind,
                std::vector<std::string> tensors) {
  constexpr int64_t mostNamed = 4;
  if (const int64_t count = std::ssize(tensors); count > mostNamed) {
    tensors.resize(mostNamed);
    tensors.push_back(concat("and ", count - mostNamed, " more"));
  }
  if (!tensors.empty())
    problems.push_back(concat(kind, " ", join(tensors, ", ")));
}

/// From each external's name to the files' name for it. Throws unless the two agree.
std::map<std::string, std::string> matchTensors(Executor &executor,
                                                std::span<const FileTensor> wanted,
                                                const TensorFiles &files, MissingTensors policy) {
  const Manifest &manifest = executor.manifest();
  std::vector<std::string> missing, misshapen, unexpected;
  std::map<std::string, std::string> unclaimed, names;
  for (const auto &[name, shape] : files.shapes())
    if (!unclaimed.emplace(withoutPrefix(name, manifest), name).second)
      unexpected.push_back(concat("'", name, "'"));

  for (const FileTensor &tensor : wanted) {
    const auto found = unclaimed.extract(withoutPrefix(tensor.external.name, manifest));
    if (!found) {
      missing.push_back(concat("'", tensor.external.name, "'"));
      continue;
    }
    names[tensor.external.name] = found.mapped();
    if (const std::vector<int64_t> &actual = files.shapes().at(found.mapped());
        actual != tensor.shape())
      misshapen.push_back(concat("'", found.mapped(), "' (expected shape ",
                                 formatShape(tensor.shape()), ", found ", formatShape(actual),
                                 ")"));
  }
  for (const auto &tensor : unclaimed)
    if (std::ranges::none_of(manifest.ignoredTensors, [&](const std::string &pattern) {
          return matches(pattern, tensor.first);
        }))
      unexpected.push_back(concat("'", tensor.second, "'"));

  std::vector<std::string> problems;
  addProblem(problems, "missing", missing);
  addProblem(problems, "misshapen", misshapen);
  addProblem(problems, "unexpected", unexpected);
  if (policy == MissingTensors::KeptAsInitialized && !names.empty() && misshapen.empty() &&
      unexpected.empty()) {
    if (!missing.empty() && executor.job().rank() == 0)
      std::cerr << concat("warning: ", files.origin(), " is ", problems.front(),
                          "; the graph's `init` stands in\n");
    return names;
  }
  if (!problems.empty())
    throw InputError(concat(files.origin(),
                            ": the weights do not fit the model: ", join(problems, "; "),
                            "; make the 'model' keys, or the graph, describe these weights"));
  return names;
}

/// Rows `begin` to `end` of a tensor on rank 0, and nothing on the others, which send theirs.
std::vector<float> collectRows(Executor &executor, const FileTensor &tensor, int64_t begin,
                               int64_t end) {
  Job &job = executor.job();
  const int64_t width = tensor.width();
  std::vector<float> rows(job.rank() == 0 ? (end - begin) * width : 0), part;
  for (int rank = 0; rank < job.size(); ++rank) {
    if ((job.rank() != 0 && job.rank() != rank) ||
        !tensor.state.isFirstHolder(executor.mesh(), rank))
      continue;
    for (const StateBlock &block : tensor.blocksOf(executor.mesh(), rank, begin, end)) {
      part.resize(block.rows * block.columns);
      const auto bytes = static_cast<int64_t>(part.size() * sizeof(float));
      if (rank == job.rank())
        executor.download(tensor.state, block.storedOffset, part);
      else
        job.receive(rank, part.data(), bytes);
      if (job.rank() != 0)
        job.sendToFirst(part.data(), bytes);
      for (int64_t row = 0; job.rank() == 0 && row < block.rows; ++row)
        std::copy_n(&part[row * block.columns], block.columns,
                    &rows[(block.row - begin + row) * width + block.column]);
    }
  }
  return rows;
}

} // namespace

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample) {
  return {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
          static_cast<uint32_t>(step), static_cast<uint32_t>(firstSample),
          static_cast<uint32_t>(executor.mesh().index(Axis::Tensor, executor.job().rank()))};
}

void initializeState(Executor &executor, uint64_t seed, const std::optional<TensorFiles> &weights,
                     MissingTensors missing) {
  const RandomKey key = randomKey(executor, seed, 0, 0);
  executor.prepare(Entry::Init);
  executor.prepare(Entry::Refresh);
  executor.upload(executor.state(states::random), &key);
  if (const StateInfo *rank = executor.findState(states::tensorRank))
    executor.upload(*rank, &key.tensorRank);
  executor.run(Entry::Init);
  if (weights)
    loadStates(executor, StateKind::Parameter, *weights, missing);
  executor.run(Entry::Refresh);
}

void loadSavedModel(Executor &executor, const SavedModel &model) {
  const TensorFiles weights = model.tensors();
  requireSame(executor.job(), "the fingerprint of the weights", weights.fingerprint());
  initializeState(executor, 0, weights);
  executor.job().barrier();
}

void loadStates(Executor &executor, StateKind kind, const TensorFiles &files,
                MissingTensors missing) {
  const std::vector<FileTensor> tensors = fileTensors(executor.manifest(), kind);
  const std::map<std::string, std::string> names = matchTensors(executor, tensors, files, missing);
  std::vector<float> values;
  for (const FileTensor &tensor : tensors) {
    if (!names.contains(tensor.external.name))
      continue;
    const std::string &name = names.at(tensor.external.name);
    for (int64_t first = 0; first < tensor.external.rows; first += tensor.bandRows()) {
      const int64_t end = std::min(first + tensor.bandRows(), tensor.external.rows);
      for (const StateBlock &block :
           tensor.blocksOf(executor.mesh(), executor.job().rank(), first, end)) {
        values.resize(block.rows * block.columns);
        files.read(name, tensor.inFile(block), values);
        if (!allFinite(values))
          throw InputError(
              concat(files.origin(), ": tensor '", name, "' has a value that is not finite"));
        if (tensor.external.transposed)
          transpose(values, block.columns);
        executor.upload(tensor.state, block.storedOffset, values);
      }
    }
  }
}

void saveStates(Executor &executor, StateKind kind, const fs::path &path, TensorMetadata metadata) {
  const std::vector<FileTensor> tensors = fileTensors(executor.manifest(), kind);
  std::vector<SafetensorsWriter::Tensor> header;
  header.reserve(tensors.size());
  for (const FileTensor &tensor : tensors)
    header.push_back({tensor.external.name, tensor.shape()});

  metadata["format"] = "pt"; // transformers refuses a file without it.
  std::optional<SafetensorsWriter> writer;
  if (executor.job().rank() == 0)
    writer.emplace(path, header, metadata);
  for (const FileTensor &tensor : tensors) {
    for (int64_t first = 0; first < tensor.external.rows; first += tensor.bandRows()) {
      const int64_t end = std::min(first + tensor.bandRows(), tensor.external.rows);
      std::vector<float> rows = collectRows(executor, tensor, first, end);
      if (writer) {
        tensor.prepareForFile(rows, end - first);
        writer->append(rows);
      }
    }
  }
  if (writer)
    writer->commit();
}

} // namespace gptc
