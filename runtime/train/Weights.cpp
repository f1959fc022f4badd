// Loads and saves one state at a time, so no host ever holds a second copy of the model.
#include "runtime/train/Weights.h"

#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

namespace {

std::vector<const StateInfo *> statesOfKind(const Manifest &manifest, StateKind kind) {
  std::vector<const StateInfo *> found;
  for (const StateInfo &state : manifest.state)
    if (state.kind == kind)
      found.push_back(&state);
  return found;
}

int64_t rowElements(const StateInfo &state) {
  int64_t elements = 1;
  for (size_t i = 1; i < state.shape.size(); ++i)
    elements *= state.shape[i];
  return elements;
}

std::vector<float> zerosLike(const StateInfo &state) {
  assert(state.type == ElementType::F32 && "weights and gradients are fp32");
  return std::vector<float>(storedBytes(state) / sizeof(float));
}

std::vector<int64_t> fileShape(const StateInfo &parameter, const ExternalTensor &external) {
  std::vector<int64_t> shape = parameter.shape;
  shape.front() = external.rows;
  if (external.transposed)
    std::ranges::reverse(shape);
  return shape;
}

void transpose(std::span<float> matrix, int64_t rows) {
  constexpr int64_t band = 16; // Rows at a time, so that each cache line is written once.
  const std::vector<float> source(matrix.begin(), matrix.end());
  const int64_t columns = std::ssize(matrix) / rows;
  for (int64_t first = 0; first < rows; first += band)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = first; row < std::min(rows, first + band); ++row)
        matrix[column * rows + row] = source[row * columns + column];
}

/// The part of `block` that lies in rows `begin` to `end`, with its row counted from `begin`.
std::optional<StateBlock> clip(StateBlock block, int64_t begin, int64_t end) {
  const int64_t first = std::max(block.row, begin), last = std::min(block.row + block.rows, end);
  if (first >= last)
    return std::nullopt;
  block.storedOffset += (first - block.row) * block.columns;
  block.row = first - begin;
  block.rows = last - first;
  return block;
}

bool allFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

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

/// From each external's name to the file's name for it. Throws unless the two agree one to one.
std::map<std::string, std::string>
matchTensors(const Manifest &manifest, const SafetensorsReader &reader, const fs::path &path) {
  std::vector<std::string> missing, misshapen, unexpected;
  std::map<std::string, std::string> unclaimed, names;
  for (const auto &[name, tensor] : reader.tensors())
    if (!unclaimed.emplace(withoutPrefix(name, manifest), name).second)
      unexpected.push_back(concat("'", name, "'"));

  for (const StateInfo *parameter : statesOfKind(manifest, StateKind::Parameter)) {
    for (const ExternalTensor &external : parameter->externals) {
      const auto found = unclaimed.extract(withoutPrefix(external.name, manifest));
      if (!found) {
        missing.push_back(concat("'", external.name, "'"));
        continue;
      }
      names[external.name] = found.mapped();
      const std::vector<int64_t> &actual = reader.tensors().at(found.mapped()).shape;
      if (const std::vector<int64_t> expected = fileShape(*parameter, external); actual != expected)
        misshapen.push_back(concat("'", found.mapped(), "' (expected shape ", formatShape(expected),
                                   ", found ", formatShape(actual), ")"));
    }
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
  if (!problems.empty())
    throw InputError(concat(path, ": the weights do not fit the model: ", join(problems, "; "),
                            "; make the 'model' keys describe these weights"));
  return names;
}

/// Each rank reads only its own elements.
void loadWeights(Executor &executor, const fs::path &path) {
  const SafetensorsReader reader(path);
  const std::map<std::string, std::string> names = matchTensors(executor.manifest(), reader, path);
  for (const StateInfo *parameter : statesOfKind(executor.manifest(), StateKind::Parameter)) {
    std::vector<float> stored = zerosLike(*parameter);
    const int64_t width = rowElements(*parameter);
    int64_t begin = 0;
    for (const ExternalTensor &external : parameter->externals) {
      const std::string &name = names.at(external.name);
      for (const StateBlock &own : parameter->blocksOf(executor.mesh(), executor.job().rank())) {
        const std::optional<StateBlock> block = clip(own, begin, begin + external.rows);
        if (!block)
          continue;
        const std::span part(&stored[block->storedOffset], block->rows * block->columns);
        if (external.transposed) {
          reader.read(name, block->column * external.rows + block->row, block->rows, external.rows,
                      part);
          transpose(part, block->columns);
        } else {
          reader.read(name, block->row * width + block->column, block->columns, width, part);
        }
        if (!allFinite(part))
          throw InputError(concat(path, ": tensor '", name, "' has a value that is not finite"));
      }
      begin += external.rows;
    }
    executor.upload(*parameter, stored.data());
  }
}

/// Rows `begin` to `end` of a state on rank 0, and nothing on the others, which send theirs.
std::vector<float> collectRows(Executor &executor, const StateInfo &state, int64_t begin,
                               int64_t end) {
  Job &job = executor.job();
  const int64_t width = rowElements(state);
  std::vector<float> rows(job.rank() == 0 ? (end - begin) * width : 0), part;
  for (int rank = 0; rank < job.size(); ++rank) {
    if ((job.rank() != 0 && job.rank() != rank) || !state.isFirstHolder(executor.mesh(), rank))
      continue;
    for (const StateBlock &held : state.blocksOf(executor.mesh(), rank)) {
      const std::optional<StateBlock> block = clip(held, begin, end);
      if (!block)
        continue;
      part.resize(block->rows * block->columns);
      const auto bytes = static_cast<int64_t>(part.size() * sizeof(float));
      if (rank == job.rank())
        executor.download(state, block->storedOffset, part);
      else
        job.receive(rank, part.data(), bytes);
      if (job.rank() != 0)
        job.sendToFirst(part.data(), bytes);
      for (int64_t row = 0; job.rank() == 0 && row < block->rows; ++row)
        std::copy_n(&part[row * block->columns], block->columns,
                    &rows[(block->row + row) * width + block->column]);
    }
  }
  return rows;
}

void saveStates(Executor &executor, StateKind kind, const fs::path &path, TensorMetadata metadata) {
  const std::vector<const StateInfo *> saved = statesOfKind(executor.manifest(), kind);
  const auto parameterOf = [&](const StateInfo *state) -> const StateInfo & {
    return kind == StateKind::Parameter ? *state : executor.state(state->parameter);
  };
  std::vector<SafetensorsWriter::Tensor> tensors;
  for (const StateInfo *state : saved)
    for (const ExternalTensor &external : parameterOf(state).externals)
      tensors.push_back({external.name, fileShape(parameterOf(state), external)});

  metadata["format"] = "pt"; // transformers refuses a file without it.
  std::optional<SafetensorsWriter> writer;
  if (executor.job().rank() == 0)
    writer.emplace(path, tensors, metadata);
  for (const StateInfo *state : saved) {
    int64_t first = 0;
    for (const ExternalTensor &external : parameterOf(state).externals) {
      // An embedding can be a third of a model, so it goes in pieces. A transposition needs it all.
      const int64_t end = first + external.rows;
      const int64_t band = external.transposed
                               ? external.rows
                               : std::max<int64_t>(1, (1 << 20) / rowElements(*state));
      for (; first < end; first = std::min(first + band, end)) {
        std::vector<float> part = collectRows(executor, *state, first, std::min(first + band, end));
        if (!writer)
          continue;
        if (!allFinite(part))
          throw RunError(concat("'", external.name,
                                "' is no longer finite, so no weights were written;",
                                " lower 'optimizer.lr'"));
        if (external.transposed)
          transpose(part, external.rows);
        writer->append(part);
      }
    }
  }
  if (writer)
    writer->commit();
}

} // namespace

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample) {
  return {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
          static_cast<uint32_t>(step), static_cast<uint32_t>(firstSample),
          static_cast<uint32_t>(executor.mesh().index(Axis::Tensor, executor.job().rank()))};
}

void initializeState(Executor &executor, uint64_t seed, const std::optional<fs::path> &weights) {
  const RandomKey key = randomKey(executor, seed, 0, 0);
  executor.prepare(Entry::Init);
  executor.prepare(Entry::Refresh);
  executor.upload(executor.state(states::random), &key);
  if (const StateInfo *rank = executor.findState(states::tensorRank))
    executor.upload(*rank, &key.tensorRank);
  executor.run(Entry::Init);
  if (weights)
    loadWeights(executor, *weights);
  executor.run(Entry::Refresh);
}

void saveWeights(Executor &executor, const fs::path &path, TensorMetadata metadata) {
  saveStates(executor, StateKind::Parameter, path, std::move(metadata));
}

void saveFirstMoments(Executor &executor, const fs::path &path) {
  saveStates(executor, StateKind::FirstMoment, path, {});
}

} // namespace gptc
