// Checks a run's inputs before time is spent on it.
#include "support/run/Inputs.h"

#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/data/Corpus.h"
#include "support/data/Vocabulary.h"
#include "support/system/Launcher.h"
#include "support/weights/RunFolder.h"
#include "support/weights/SavedModel.h"

namespace gptc {

namespace fs = std::filesystem;

void checkRunSettings(const Config &config) {
  if (!config[keys::compiler::backward])
    throw InputError("'compiler.backward' is false, so the program cannot train; remove the key");
  const char *advice =
      " is required for training; add it to the configuration, or give it with --set";
  if (!config.has(keys::data::train))
    throw InputError(strFormat("'data.train'{}", advice));
  if (!config.has(keys::train::steps) && !config.has(keys::train::epochs) &&
      !config.has(keys::train::tokens))
    throw InputError(
        strFormat("'train.steps'{}; 'train.epochs' or 'train.tokens' will also do", advice));
  if (config.has(keys::train::tokens) && config.is(keys::train::objective, "dpo") &&
      config[keys::data::pack])
    throw InputError("'train.tokens' gives no number of steps for packed pairs, whose steps differ "
                     "in length; use 'train.epochs' or 'train.steps'");
  if (loadsWeights(config) && config.isImplied(keys::optimizer::lr))
    throw InputError("'optimizer.lr' is required when 'model.from' loads weights, since the default"
                     " suits only random ones; try 3e-5, or 2e-4 with LoRA");
  if (config.has(keys::model::quantize) && !loadsWeights(config) &&
      config[keys::checkpoint::enabled])
    throw InputError("'model.quantize' needs the weights of a trained model; set 'model.from', or "
                     "to try it on random weights, set 'checkpoint.enabled' to false");
  if (config.has(keys::lora::from) && !loadsWeights(config))
    throw InputError("'lora.from' needs the weights of its base model; set 'model.from' to them");
  if (config.has(keys::debug::gradients) &&
      fs::path(config[keys::debug::gradients]).filename() == runFiles::weights)
    throw InputError(strFormat(
        "'debug.gradients' must not be named {}, which is the name of weights", runFiles::weights));
}

void checkInputs(const Config &config, const fs::path &run) {
  // Report missing weights first: advice to set a learning rate is useless without them.
  if (loadsWeights(config) && config.isImplied(keys::optimizer::lr))
    SavedModel::toStartFrom(config[keys::model::from]);
  checkRunSettings(config);
  Config resolved = config;
  resolveVocabulary(resolved, run);
  Corpus::load(resolved, run);
  initialWeights(config);
  if (config.has(keys::distill::teacher))
    SavedModel::toStartFrom(config[keys::distill::teacher]);
}

void requireLauncherForMachines(const Config &config, bool cuda) {
  const int64_t devices = config[keys::target::devices];
  if (const int64_t each = config[keys::target::devicesPerNode]; devices > each && !findLauncher())
    throw InputError(strFormat("'target.devices' is {} and 'target.devices_per_node' is {}, so the "
                               "job spans machines, but no launcher started it; run it under "
                               "srun{}, or give gptc --set target.devices_per_node={}",
                               devices, each,
                               cuda ? ", mpirun or torchrun --no-python" : " or mpirun", devices));
}

void protectInputs(const Output &output, const Config &config) {
  if (!isPresent(output.path()))
    return;
  for (const auto key :
       {keys::data::tokenizer, keys::data::chatTemplate, keys::model::from, keys::model::graph,
        keys::lora::from, keys::objective::graph, keys::optimizer::graph, keys::distill::teacher})
    if (config.has(key))
      output.protect(config[key], strFormat("'{}'", key));
  for (const auto key : dataKeys) {
    for (const DataSource &source : config[key]) {
      std::vector<fs::path> files;
      try {
        files = DataPaths::expand(source.path).paths;
      } catch (const InputError &) {
        continue;
      }
      for (const fs::path &file : files)
        for (const fs::path &input : {file, fs::path(file).replace_extension(".idx")})
          output.protect(input, strFormat("the data of '{}'", key));
    }
  }
}

} // namespace gptc
