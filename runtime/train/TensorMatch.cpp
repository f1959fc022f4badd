#include "runtime/train/TensorMatch.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ModelFolder.h"

#include <algorithm>
#include <fnmatch.h>

namespace gptc {
namespace {

/// Matches a dotted name against a pattern, in which `*` matches one whole component.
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
  constexpr int64_t maxNamed = 4;
  if (const int64_t count = std::ssize(tensors); count > maxNamed) {
    tensors.resize(maxNamed);
    tensors.push_back(strFormat("and {} more", count - maxNamed));
  }
  if (!tensors.empty())
    problems.push_back(strFormat("{} {}", kind, join(tensors, ", ")));
}

bool isIgnored(const std::string &name, const Manifest &manifest) {
  // Older versions of transformers saved these, which follow from the configuration.
  return name.ends_with("rotary_emb.inv_freq") ||
         std::ranges::any_of(manifest.fileNames.ignored,
                             [&](const std::string &pattern) { return matches(pattern, name); });
}

bool isNew(const std::string &name, const Manifest &manifest, const LoadOptions &loadOptions) {
  return std::ranges::any_of(loadOptions.newParameters, [&](const std::string &glob) {
    return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
           ::fnmatch(glob.c_str(), withoutPrefix(name, manifest).c_str(), 0) == 0;
  });
}

bool hasGrown(const FileTensor &tensor, std::vector<int64_t> found,
              const LoadOptions &loadOptions) {
  // Exclude GPT-2's position embedding, which may have as many rows as the vocabulary.
  if (tensor.external.rows != loadOptions.grownVocabulary || tensor.external.transposed ||
      tensor.external.name.ends_with("wpe.weight") || found.empty() || found.front() == 0)
    return false;
  return std::exchange(found.front(), tensor.external.rows) < tensor.external.rows &&
         found == tensor.shape();
}

} // namespace

std::string withoutPrefix(const std::string &name, const Manifest &manifest) {
  const std::string &prefix = manifest.fileNames.optionalPrefix;
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

std::map<std::string, std::string> matchTensors(const Manifest &manifest,
                                                std::span<const FileTensor> wanted,
                                                const TensorFiles &files,
                                                const LoadOptions &loadOptions) {
  std::vector<std::string> missing, misshapen, unexpected;
  std::map<std::string, std::string> unclaimed, names;
  for (const auto &[name, shape] : files.shapes())
    if (!unclaimed.emplace(withoutPrefix(name, manifest), name).second)
      unexpected.push_back(strFormat("'{}'", name));

  for (const FileTensor &tensor : wanted) {
    const auto found = unclaimed.extract(withoutPrefix(tensor.external.name, manifest));
    if (!found) {
      if (!isNew(tensor.external.name, manifest, loadOptions))
        missing.push_back(strFormat("'{}'", tensor.external.name));
      continue;
    }
    names[tensor.external.name] = found.mapped();
    if (const std::vector<int64_t> &actual = files.shapes().at(found.mapped());
        actual != tensor.shape() && !hasGrown(tensor, actual, loadOptions))
      misshapen.push_back(strFormat("'{}' (expected shape {}, found {})", found.mapped(),
                                    formatShape(tensor.shape()), formatShape(actual)));
  }
  for (const auto &[name, spelling] : unclaimed)
    if (!isIgnored(name, manifest))
      unexpected.push_back(strFormat("'{}'", spelling));

  std::vector<std::string> problems;
  addProblem(problems, "missing", missing);
  addProblem(problems, "misshapen", misshapen);
  addProblem(problems, "unexpected", unexpected);
  if (!problems.empty() && loadOptions.advice)
    throw InputError(strFormat("{}: the weights do not fit the model: {}; {}", files.origin(),
                               join(problems, "; "), loadOptions.advice));
  if (!problems.empty())
    throw InputError(
        strFormat("{}: the weights do not fit the model: {}; make the 'model' keys, or the graph, "
                  "describe these weights{}",
                  files.origin(), join(problems, "; "),
                  misshapen.empty() && unexpected.empty()
                      ? ", or if those parameters are to start untrained, list them in "
                        "'model.new_parameters'"
                      : ""));
  if (loadOptions.keepsHead && unclaimed.contains(ModelFolder::headName) && hasOwnHead(files))
    throw InputError(
        strFormat("{}: '{}' is not the embedding, and this model would drop it; set "
                  "'model.tie_word_embeddings' to false, or give the graph a head of its own",
                  files.origin(), ModelFolder::headName));
  return names;
}

} // namespace gptc
