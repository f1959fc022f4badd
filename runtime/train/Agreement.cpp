// Rank 0 broadcasts what it has, so a check costs no round trip.
#include "runtime/train/Agreement.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/ConfigKeys.h"

namespace gptc {

[[noreturn]] static void refuse(const std::string &what, const std::string &here,
                                const std::string &first) {
  throw InputError(strFormat(
      "{} is {}, but on rank 0 it is {}; give every rank the same executable, arguments and files",
      what, here, first));
}

static std::string print(const Digest &digest) { return strFormat("{:x}", digest.value()); }

void requireSame(Job &job, const std::string &what, const std::string &value) {
  if (const std::string first = broadcastList(job, value); first != value)
    refuse(what, value, first);
}

void requireSameConfig(Job &job, const Config &config) {
  const Config first = Config::fromJson(broadcastList(job, config.toJson()), "rank 0");
  for (const Config::Difference &difference : config.differences(first)) {
    const KeyName key = difference.key;
    const bool local = key == keys::target::threads ||
                       (findKey(key)->type.isPath() && config.has(key) && first.has(key));
    // Skip a key whose default derives from another key: it only repeats that key's difference.
    if (!local && !(config.isImplied(key) && first.isImplied(key)))
      refuse(strFormat("'{}'", key), difference.here, difference.there);
  }
}

static void requireSameStage(Job &job, const Program &program) {
  for (int entry = 0; entry < entryCount; ++entry) {
    Digest collectives, kernels;
    for (const LaunchInfo &launch : program.entries[entry]) {
      const KernelInfo &kernel = program.kernels[launch.kernel];
      kernels.add(kernel.name).add(launch.rows);
      if (!kernel.isCollective())
        continue;
      collectives.add(kernel.name);
      for (const uint32_t count :
           program.immediates.subspan(launch.firstImmediate, 2 * launch.rows))
        collectives.add(count);
    }
    const std::string where = strFormat(" in '{}'", entryNames[entry]);
    requireSame(job, "the digest of the sequence of collectives" + where, print(collectives));
    requireSame(job, "the digest of the kernels" + where, print(kernels));
  }
}

void requireSameProgram(Job &job, const Program &program) {
  for (const Program &stage : program.allStages())
    requireSameStage(job, stage);
  if (!program.stages)
    return;
  Digest schedules;
  for (const Program &stage : program.allStages())
    for (const PipelineStep &step : stage.stepSchedule)
      schedules.add(static_cast<int32_t>(step.kind)).add(step.task).add(step.microBatch);
  requireSame(job, "the digest of the pipeline's schedule", print(schedules));
}

} // namespace gptc
