// Loads and saves one state at a time, so the host never holds a second copy of the model.
#include "runtime/train/Weights.h"

#include "support/Error.h"
#include "support/Format.h"
#include "support/Random.h"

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

/// Calls `visit(external, values)` for each external's share of a parameter's stored values.
template <typename Visit>
void forEachExternal(const StateInfo &parameter, std::span<float> stored, Visit visit) {
  for (const ExternalTensor &external : parameter.externals) {
    const int64_t elements = external.rows * rowElements(parameter);
    visit(external, stored.first(elements));
    stored = stored.subspan(elements);
  }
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

void loadWeights(Executor &executor, const fs::path &path) {
  const SafetensorsReader reader(path);
  const std::map<std::string, std::string> names = matchTensors(executor.manifest(), reader, path);
  for (const StateInfo *parameter : statesOfKind(executor.manifest(), StateKind::Parameter)) {
    std::vector<float> stored = zerosLike(*parameter);
    forEachExternal(*parameter, stored, [&](const ExternalTensor &external, std::span<float> part) {
      const std::string &name = names.at(external.name);
      reader.read(name, part);
      if (!allFinite(part))
        throw InputError(concat(path, ": tensor '", name, "' has a value that is not finite"));
      if (external.transposed)
        transpose(part, rowElements(*parameter));
    });
    executor.upload(*parameter, stored.data());
  }
}

void saveStates(Executor &executor, StateKind kind, const fs::path &path, TensorMetadata metadata,
                double divisor = 1) {
  const std::vector<const StateInfo *> saved = statesOfKind(executor.manifest(), kind);
  const auto parameterOf = [&](const StateInfo *state) -> const StateInfo & {
    return kind == StateKind::Parameter ? *state : executor.state(state->parameter);
  };
  std::vector<SafetensorsWriter::Tensor> tensors;
  for (const StateInfo *state : saved)
    for (const ExternalTensor &external : parameterOf(state).externals)
      tensors.push_back({external.name, fileShape(parameterOf(state), external)});

  metadata["format"] = "pt"; // transformers refuses a file without it.
  SafetensorsWriter writer(path, tensors, metadata);
  const auto write = [&](const ExternalTensor &external, std::span<float> part) {
    if (kind == StateKind::Parameter && !allFinite(part))
      throw RunError(concat("'", external.name,
                            "' is no longer finite, so no weights were written;",
                            " lower 'optimizer.lr'"));
    if (external.transposed)
      transpose(part, external.rows);
    writer.append(part);
  };
  for (const StateInfo *state : saved) {
    int64_t first = 0;
    for (const ExternalTensor &external : parameterOf(state).externals) {
      // An embedding can be a third of a model, so it goes in pieces. A transposition needs it all.
      const int64_t elements = external.rows * rowElements(parameterOf(state));
      const int64_t end = first + elements, piece = external.transposed ? elements : 1 << 20;
      while (first < end) {
        std::vector<float> part(std::min(piece, end - first));
        executor.download(*state, first, part);
        for (float &value : part)
          value = static_cast<float>(value / divisor);
        write(external, part);
        first += std::ssize(part);
      }
    }
  }
  writer.commit();
}

} // namespace

void initializeState(Executor &executor, uint64_t seed, const std::optional<fs::path> &weights) {
  const RandomKey key{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32), 0, 0};
  executor.prepare(Entry::Init);
  executor.prepare(Entry::Refresh);
  executor.upload(executor.state(states::random), &key);
  executor.run(Entry::Init);
  if (weights)
    loadWeights(executor, *weights);
  executor.run(Entry::Refresh);
}

void saveWeights(Executor &executor, const fs::path &path, TensorMetadata metadata) {
  saveStates(executor, StateKind::Parameter, path, std::move(metadata));
}

void saveGradients(Executor &executor, const fs::path &path, double lossScale) {
  saveStates(executor, StateKind::Gradient, path, {}, lossScale);
}

} // namespace gptc
