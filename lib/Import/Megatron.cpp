// Megatron's command line, from 2020 on, and that of its DeepSpeed forks.
#include "Megatron.h"

#include "DeepSpeed.h"
#include "Flags.h"
#include "Importers.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/Files.h"

#include <cmath>
#include <iterator>
#include <sstream>

namespace gptc {
namespace {

using Json = nlohmann::json;

/// Returns the global batch.
int64_t translateBatch(Source &flags, std::optional<DeepSpeedFile> &deepSpeed) {
  Translation &out = flags.out;
  const std::string tensor =
      flags.either({"--tensor-model-parallel-size", "--model-parallel-size"});
  int64_t ranksPerCopy = flags.count(tensor, 1);
  out.set("parallel.tensor", ranksPerCopy);
  const auto carry = [&](const char *axis, const std::string &flag) {
    const int64_t ranks = std::clamp<int64_t>(flags.integer(flag, 1), 1, 1 << 12);
    out.setAxis(axis, ranks);
    ranksPerCopy *= ranks;
    return ranks;
  };
  const int64_t stages =
      carry("pipeline", flags.either({"--pipeline-model-parallel-size", "--pipe-parallel-size"}));
  carry("context", flags.either({"--context-parallel-size", "--ds-sequence-parallel-size"}));
  const std::string experts =
      flags.either({"--expert-model-parallel-size", "--moe-expert-parallel-size"});
  out.setAxis("expert", flags.count(experts, 1));
  const int64_t chunkLayers = flags.count("--num-layers-per-virtual-pipeline-stage", 0);
  const int64_t chunks =
      flags.count("--num-virtual-stages-per-pipeline-rank",
                  chunkLayers ? flags.count("--num-layers", 1) / stages / chunkLayers : 1);
  if (stages > 1 && chunks > 1)
    out.set("parallel.interleave", chunks);

  const std::string why = "its tensor, pipeline and context ranks";
  const std::string micro = flags.either({"--micro-batch-size", "--batch-size"});
  BatchSizes sizes{flags.count("--global-batch-size", 0), flags.count(micro, 0),
                   flags.count("--gas", 0)};
  if (deepSpeed) {
    sizes = deepSpeed->batch(sizes, ranksPerCopy, why);
  } else if (const int64_t ranks = out.dataRanks(ranksPerCopy, why); !sizes.global) {
    if (!sizes.micro)
      out.refuse("--micro-batch-size is required");
    sizes.global = sizes.micro * ranks * std::max<int64_t>(sizes.accumulation, 1);
    out.noteBatchFollowsDevices();
  }
  if (sizes.global)
    out.set("train.global_batch", sizes.global);
  if (sizes.micro)
    out.set("train.micro_batch", sizes.micro);
  const Json given = out.given("train.global_batch");
  return given.is_number() ? given.get<int64_t>() : std::max<int64_t>(sizes.global, 1);
}

/// Megatron's schedule counts samples, and its DeepSpeed fork's counts tokens, so a boundary may
/// fall between two steps.
void translateSchedule(Source &flags, int64_t batch) {
  Translation &out = flags.out;
  const auto samples = static_cast<double>(batch);
  const double tokens = samples * static_cast<double>(flags.count("--seq-length", 1));
  const auto steps = [&](const std::string &what, double fallback) {
    const std::string name = flags.either({(what + "-iters").c_str(), (what + "-samples").c_str()});
    const double usual = flags.number(name, 0) / (name.ends_with("iters") ? 1 : samples);
    if (!flags.has(what + "-tokens"))
      return flags.has(name) ? usual : fallback;
    // The run ends at whichever length comes first. For the schedule, a token count overrides an
    // iteration or sample count.
    const double counted = flags.number(what + "-tokens", 0) / tokens;
    if (what != "--train")
      return counted;
    return flags.has(name) ? std::min(usual, std::ceil(counted)) : std::ceil(counted);
  };
  const Json given = out.given("train.steps");
  const double length = steps("--train", given.is_null() ? -1 : given.get<double>());
  if (length < 0)
    return out.refuse("--train-iters or --train-samples is required");
  out.set("train.steps", std::floor(length));

  const bool fixesEnd = steps("--lr-decay", -1) >= 0;
  const double end = steps("--lr-decay", given.is_null() ? length : given.get<double>());
  const std::string fraction = flags.either({"--lr-warmup-fraction", "--warmup"});
  double warmup = steps("--lr-warmup", 0);
  if (flags.has(fraction) && warmup > 0)
    out.refuse(fraction + " and a length of the warm-up are both given; keep one");
  if (flags.has(fraction) || isEarlyMegatron(flags))
    warmup = flags.number(fraction, 0.01) * end;
  if (!flags.has("--lr"))
    out.demand("optimizer.lr", "--lr is missing");
  const std::string style = flags.choice(
      "--lr-decay-style", {"linear", "cosine", "constant", "inverse-square-root", "WSD"});
  const double least = flags.number("--min-lr", 0);
  out.set("optimizer", {{"lr", flags.number("--lr", 0)},
                        {"min_lr", least},
                        {"warmup_shape", "linear"},
                        {"warmup_steps", warmup},
                        // Leave `decay_steps` unset if possible, so that it follows later changes
                        // to the run's length.
                        {"decay_steps", fixesEnd || end != std::floor(end) ? Json(end) : Json()}});
  if (flags.has("--lr-warmup-init"))
    out.set("optimizer.warmup_from", flags.number("--lr-warmup-init", 0));
  if (style == "WSD") {
    const std::string shape =
        flags.choice("--lr-wsd-decay-style", {"exponential", "linear", "cosine", "minus_sqrt"});
    const double span = steps("--lr-wsd-decay", -1);
    if (span < 0 || span > end)
      return out.refuse(
          "WSD needs --lr-wsd-decay-iters or --lr-wsd-decay-samples, within the decay's length");
    out.set("optimizer",
            {{"schedule", shape == "minus_sqrt" ? "sqrt" : shape}, {"decay_start", end - span}});
  } else if (style == "inverse-square-root") {
    out.set("optimizer", {{"schedule", "inverse_sqrt"},
                          {"decay_start", std::max(warmup, 1 / static_cast<double>(batch))}});
  } else {
    out.set("optimizer.schedule", style);
  }
  flags.needless("--lr-wsd-decay-*", because::unused);
  if (!isEarlyMegatron(flags) || least == 0 || style == "constant" ||
      !out.given("optimizer.decay_toward").is_null())
    return;
  if (flags.has("--deepspeed-config")) {
    out.set("optimizer.decay_toward", 0);
    out.warn("the decay aims at 0 and stops at --min-lr, as in DeepSpeed's Megatron 1.1.5. For "
             "Megatron 2 and later: --set optimizer.decay_toward=null");
  } else {
    out.warn("the decay ends at --min-lr, as in Megatron 2 and later. Some earlier versions aim at "
             "0 and stop at --min-lr: --set optimizer.decay_toward=0");
  }
}

void translateOptimizer(Source &flags) {
  flags.out.set(
      "optimizer",
      {{"betas", {flags.number("--adam-beta1", 0.9), flags.number("--adam-beta2", 0.999)}},
       {"eps", flags.number("--adam-eps", 1e-8)},
       {"weight_decay", flags.number("--weight-decay", 0.01)}});
}

/// Translates clipping, precision and ZeRO. With DeepSpeed, its file decides these instead.
void translateEngine(Source &flags) {
  Translation &out = flags.out;
  out.set("optimizer.clip", flags.number("--clip-grad", 1));
  const bool fp16 = flags.flag("--fp16"), bf16 = flags.flag("--bf16");
  if (fp16 && bf16)
    out.refuse("--fp16 and --bf16 are both given; keep one");
  out.set("train.precision", fp16 ? "fp16" : bf16 ? "bf16" : "fp32");
  if (fp16 && flags.has("--loss-scale"))
    out.fixLossScale(flags.number("--loss-scale", 0));
  else if (fp16)
    out.set("train.loss_scale",
            {{"initial", flags.number("--initial-loss-scale", 0x1p32)},
             {"window", flags.count("--loss-scale-window", 1000)},
             {"hysteresis", flags.count("--hysteresis", 2)},
             {"min", flags.number(flags.either({"--min-loss-scale", "--min-scale"}), 1)}});
  const bool sharded = flags.flag("--use-distributed-optimizer");
  const bool whole =
      flags.flag(flags.either({"--use-torch-fsdp2", "--use-megatron-fsdp", "--use-custom-fsdp"}));
  if (sharded || whole || flags.has("--zero-stage"))
    out.set("parallel.zero", flags.integer("--zero-stage", whole ? 3 : 1));
}

void translateMemory(Source &flags) {
  Translation &out = flags.out;
  const bool all = flags.flag("--checkpoint-activations");
  if (flags.has("--recompute-granularity") && flags.text("--recompute-granularity") != "full")
    out.noteNeedless("--recompute-granularity", "gptc never keeps attention's probabilities");
  if (all || flags.text("--recompute-granularity") == "full")
    out.set("memory.recompute", "full");
  if (flags.flag("--checkpoint-in-cpu"))
    out.offload("activations");
  if (flags.flag(flags.either({"--optimizer-cpu-offload", "--cpu-optimizer"})))
    out.offload("optimizer");
}

/// Parses a data blend such as "a", "a b" or "30 a 70 b", given as one argument or several.
Json readBlend(Source &flags, const std::string &name) {
  const Json value = flags.take(name);
  std::vector<std::string> words;
  for (const Json &each : value.is_array() ? value : Json::array({flags.text(name)})) {
    std::istringstream parts(each.get<std::string>());
    words.insert(words.end(), std::istream_iterator<std::string>(parts), {});
  }
  const auto weightOf = [](const std::string &word) {
    char *end = nullptr;
    const double weight = std::strtod(word.c_str(), &end);
    return *end == '\0' ? Json(weight) : Json();
  };
  if (words.size() < 2)
    return words.empty() ? Json() : Json(words.front());
  if (words.size() % 2 || weightOf(words.front()).is_null())
    return words;
  Json blend;
  for (size_t i = 0; i < words.size(); i += 2)
    blend.push_back({{"weight", weightOf(words[i])}, {"path", words[i + 1]}});
  return blend;
}

void translateData(Source &flags) {
  Translation &out = flags.out;
  if (flags.has("--train-data-path")) {
    out.set("data", {{"train", readBlend(flags, "--train-data-path")},
                     {"validation", readBlend(flags, "--valid-data-path")},
                     {"test", readBlend(flags, "--test-data-path")}});
  } else if (flags.has("--data-path")) {
    std::string split = flags.text("--split", "969,30,1");
    std::ranges::replace(split, '/', ',');
    out.set("data", {{"train", readBlend(flags, "--data-path")}, {"split", split}});
  }
  flags.needless("--split", because::unused);
  flags.needless("--mock-data", "gptc has no mock data, and 'gptc check' needs none");
}

void translateRun(Source &flags) {
  Translation &out = flags.out;
  out.set("train.seed", flags.integer("--seed", 1234));
  out.set("log.every", flags.count("--log-interval", 100));
  out.set("eval", {{"every", flags.integer("--eval-interval", 1000)},
                   {"batches", flags.integer("--eval-iters", 100)}});
  if (const std::string every = flags.either({"--save-interval", "--persistent-save-interval"});
      flags.has(every))
    out.set("checkpoint.every", flags.integer(every, 0));
  if (flags.has("--exit-duration-in-mins"))
    out.set("train.max_minutes", flags.number("--exit-duration-in-mins", 0));
  if (flags.has("--distributed-timeout-minutes"))
    out.set("parallel.timeout_seconds", 60 * flags.number("--distributed-timeout-minutes", 0));

  if (out.given("model.from").is_null())
    flags.refuse(
        "--finetune --pretrained-checkpoint",
        "gptc cannot read Megatron's checkpoints; convert one to a Hugging Face folder, and "
        "add --set model.from=FOLDER");
  flags.needless("--finetune --pretrained-checkpoint", "'model.from' gives the weights");
  if (!flags.has("--load"))
    return;
  if (isPresent(std::filesystem::path(flags.text("--load")) /
                "latest_checkpointed_iteration.txt") &&
      out.given("model.from").is_null())
    out.refuse("--load holds a checkpoint, which gptc cannot read; convert it to a Hugging Face "
               "folder for --set model.from=FOLDER, or to start from step 0 add --ignore load");
  else
    out.noteNeedless("--load", because::folder);
}

} // namespace

void importMegatron(std::span<const std::string> words, Translation &out) {
  if (!words.empty() && words.front().ends_with(".py")) {
    if (words.front().find("gpt") == std::string::npos)
      throw InputError(
          strFormat("{} is not pretrain_gpt.py, and gptc trains only GPT models", words.front()));
    words = words.subspan(1);
  }
  if (words.empty())
    throw InputError("'gptc import megatron' needs Megatron's flags, after --");
  Source flags(out);
  addFlags(flags, words, [](std::string flag) {
    std::ranges::replace(flag, '_', '-');
    return flag;
  });
  std::optional<DeepSpeedFile> deepSpeed;
  if (flags.has("--deepspeed-config"))
    deepSpeed.emplace(flags.text("--deepspeed-config"), out);

  translateMegatronModel(flags);
  translateSchedule(flags, translateBatch(flags, deepSpeed));
  translateOptimizer(flags);
  translateMemory(flags);
  translateData(flags);
  translateRun(flags);
  if (deepSpeed) {
    if (!deepSpeed->source.has("gradient_clipping") && flags.number("--clip-grad", 1) != 1)
      out.demand("optimizer.clip", "DeepSpeed ignores --clip-grad, and its file has no "
                                   "gradient_clipping, so the clipping depends on its version");
    deepSpeed->engine();
    deepSpeed->passOverOptimizer();
    deepSpeed->finish();
    flags.needless("--clip-grad --fp16 --bf16 --zero-stage --use-distributed-optimizer",
                   "DeepSpeed's file decides this");
  } else {
    translateEngine(flags);
  }
  flags.needless("--loss-scale --initial-loss-scale --loss-scale-window --hysteresis "
                 "--min-loss-scale --min-scale",
                 because::unused);
  applyMegatronRules(flags);
  flags.finish();
}

} // namespace gptc
