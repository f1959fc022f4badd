#include "runtime/train/TeacherWeights.h"

#include "runtime/train/Weights.h"
#include "support/base/Error.h"

namespace gptc {

void loadTeacher(Executor &executor, const Config &config) {
  if (!config.has(keys::distill::teacher))
    return;
  const Manifest teacher = executor.manifest().ofTeacher();
  LoadOptions options;
  options.advice = "'distill.teacher' must be the model that this program was compiled for";
  options.manifest = &teacher;
  loadStates(executor, weightTensors(teacher),
             SavedModel::toStartFrom(config[keys::distill::teacher]).tensors(), options);
}

void requireSameTokens(const Config &config, const std::optional<Tokenizer> &tokenizer) {
  if (!config.has(keys::distill::teacher) || !tokenizer)
    return;
  std::optional<Tokenizer> own;
  try {
    own = Tokenizer::findIn(SavedModel::toStartFrom(config[keys::distill::teacher]).folder);
  } catch (const UnsupportedTokenizer &) {
    return;
  }
  const int64_t shared = own ? std::min(own->size(), tokenizer->size()) : 0;
  int64_t differing = 0;
  for (int64_t id = 0; id < shared; ++id)
    differing += own->decode(id) != tokenizer->decode(id);
  // A tuned model often gives a few of its base's reserved tokens a name.
  if (differing * 100 > shared)
    throw InputError(strFormat("the tokenizer of '{}' differs from the run's in {} of {}, so its "
                               "logits would teach the wrong tokens; set '{}' to the teacher's",
                               keys::distill::teacher, formatCount(differing),
                               formatCount(shared, "id"), keys::data::tokenizer));
}

} // namespace gptc
