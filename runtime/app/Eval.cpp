#include "runtime/app/Eval.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/Evaluator.h"
#include "runtime/train/Weights.h"
#include "support/base/Error.h"
#include "support/base/Format.h"

#include <cmath>

namespace gptc {

void evaluateModel(Executor &executor, const Config &config, const EvalRequest &request,
                   std::FILE *output) {
  const SavedModel model = request.model.find();
  const Dataset data = request.openData(request.prepareData(model, config), model, config);
  requireSame(executor.job(), "the fingerprint of --data", data.fingerprint());
  const int64_t sequence = executor.manifest().sequence;
  Evaluator evaluator(executor, config, data, (request.maxTokens - 1) / sequence + 1);
  loadSavedModel(executor, config, model);
  if (config[keys::cuda::graphs])
    executor.useRecordings(stderr);

  const auto [targets, loss] = evaluator.run(nullptr);
  if (targets == 0)
    throw InputError("'data.ignore_token' leaves no target to count; add --set"
                     " data.ignore_token=null");
  const double perplexity = std::exp(loss);
  if (!std::isfinite(perplexity))
    throw RunError(strFormat("the loss is {:g}, so the perplexity is not finite", loss));
  if (request.json)
    printTo(output, "{{\"loss\": {}, \"perplexity\": {}, \"targets\": {}, \"seq_len\": {}}}\n",
            loss, perplexity, targets, sequence);
  else
    printTo(output, "loss {:.6f}  perplexity {:.4f}  over {} in {} of {}\n", loss, perplexity,
            formatCount(targets, "target"), formatCount(evaluator.samples(), "sequence"), sequence);
  std::fflush(output);
}

} // namespace gptc
