#include "runtime/train/BestWeights.h"

#include "runtime/job/Broadcasts.h"
#include "support/base/Crc32c.h"
#include "support/base/Format.h"
#include "support/weights/CheckpointStore.h"

#include <cmath>

namespace gptc {

std::string describeValidation(const Config &config, const Corpus &corpus, const Trainer &trainer,
                               const Fingerprints &inputs) {
  std::string text = strFormat(
      "{} {} {} {} {}", corpus.validation->fingerprint(), corpus.validation->wholeFingerprint(),
      trainer.evaluationSamples(), config[keys::train::seqLen],
      config.has(keys::data::ignoreToken) ? config[keys::data::ignoreToken] : -1);
  if (config[keys::data::maskDocuments])
    text += strFormat(" documents {}",
                      config.has(keys::data::documentEnd) ? config[keys::data::documentEnd] : -1);
  if (config.is(keys::train::objective, "dpo"))
    text += strFormat(" dpo {} {:x}", config[keys::dpo::beta],
                      crc32c(config.has(keys::objective::graphSource)
                                 ? config[keys::objective::graphSource]
                                 : ""));
  if (config.is(keys::train::objective, "distill"))
    text += strFormat(" distill {} {} {}", config[keys::distill::weight],
                      config[keys::distill::temperature], inputs.at(keys::distill::teacher));
  return text;
}

double findBestLoss(Job &job, Trainer &trainer, const std::filesystem::path &run,
                    const RunBase &base, const std::string &samples) {
  using enum CheckpointStore::Kind;
  const CheckpointStore store(run);
  const std::vector<int64_t> steps =
      broadcastList(job, job.rank() == 0 ? store.steps(Best) : std::vector<int64_t>());
  if (steps.empty())
    return INFINITY;
  Checkpoint best;
  const std::string failure = firstFailure(job, [&] {
    best = Checkpoint::open(store.path(Best, steps.front()));
    best.verify(Checkpoint::Part::Weights, job.rank(), job.size());
  });
  if (!failure.empty()) {
    if (job.rank() == 0)
      printTo(stderr, "warning: the best weights are corrupt ({}), and will be replaced\n",
              failure);
    return INFINITY;
  }
  if (best.fingerprints[validationSamplesKey] == samples)
    return best.validationLoss.value_or(INFINITY);
  const double loss = trainer.validate(base.weightsOf(best));
  return std::isnan(loss) ? INFINITY : loss;
}

} // namespace gptc
