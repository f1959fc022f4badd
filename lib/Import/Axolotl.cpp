// Axolotl's YAML recipe: its batch, layout, optimizer and run.
#include "Axolotl.h"

#include "DeepSpeed.h"
#include "Importers.h"
#include "Yaml.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/system/Files.h"

#include <cmath>

namespace gptc::axolotl {

using Json = nlohmann::json;

std::vector<std::string> takeWords(Source &source, const std::string &name) {
  const Json value = source.take(name);
  if (value.is_null())
    return {};
  const Json list = value.is_array() ? value : Json::array({value});
  if (!std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string)))
    throw InputError(
        strFormat("{} must be a list of names, not {}", name, printJson(value).substr(0, 200)));
  return list;
}

/// Removes `name` from the recipe, to be read as a whole and not setting by setting.
static Json extract(Json &recipe, const char *name, Translation &out) {
  Json value = recipe.value(name, Json());
  if (!value.is_object() || out.ignores(name))
    return Json::object();
  recipe.erase(name);
  return value;
}

/// Keys the lists of datasets by their indices, so that each field becomes a setting.
static void numberDatasets(Json &recipe) {
  for (const char *name : {"datasets", "test_datasets", "pretraining_dataset"}) {
    Json list = recipe.value(name, Json());
    if (list.is_null())
      continue;
    if (!list.is_array())
      list = Json::array({list});
    recipe[name] = Json::object();
    for (size_t index = 0; index < list.size(); ++index)
      recipe[name][std::to_string(index)] =
          list[index].is_object() ? list[index] : Json{{"path", list[index]}};
  }
}

static void translateBatch(Source &source) {
  Translation &out = source.out;
  const auto degree = [&](const std::string &name) {
    return std::min<int64_t>(source.count(name, 1), 1 << 12);
  };
  const std::string context = source.either({"context_parallel_size", "sequence_parallel_degree"});
  const int64_t ranksPerCopy = degree("tensor_parallel_size") * degree(context);
  out.setAxis("context", degree(context));
  out.setAxis("expert", degree("expert_parallel_size"));
  const int64_t least = ranksPerCopy * degree("dp_shard_size") * degree("dp_replicate_size") *
                        degree("expert_parallel_size");
  out.noteBatchFollowsDevices(least);
  if (least > 1 && !out.knowsDevices())
    out.set("target.devices", least);
  if (source.has("tensor_parallel_size"))
    out.set("parallel.tensor", degree("tensor_parallel_size"));

  const int64_t micro = source.count("micro_batch_size", 1);
  int64_t accumulation = source.count("gradient_accumulation_steps", 1);
  if (source.has("batch_size")) {
    accumulation = source.count("batch_size", 0) / micro;
    if (source.has("gradient_accumulation_steps") || !accumulation ||
        source.count("batch_size", 0) % micro)
      out.refuse("batch_size must be a multiple of micro_batch_size, and cannot be given with "
                 "gradient_accumulation_steps; keep only the latter");
  }
  const int64_t ranks = out.dataRanks(ranksPerCopy, "its tensor and context ranks");
  out.set("train",
          {{"global_batch", static_cast<double>(micro * std::max<int64_t>(accumulation, 1)) *
                                static_cast<double>(ranks)},
           {"micro_batch", micro},
           {"seq_len", source.count("sequence_len", 512)}});
}

static void translateFsdp(Source &source) {
  // Axolotl reads each key of fsdp_config with or without a prefix.
  const auto key = [&](const char *name) {
    return source.either({strFormat("fsdp_config.{}", name).c_str(),
                          strFormat("fsdp_config.fsdp_{}", name).c_str()});
  };
  const std::vector<std::string> words = takeWords(source, "fsdp");
  if (words.empty() && !source.hasWithin("fsdp_config"))
    return source.needless("fsdp_version", because::unused);
  const auto says = [&](const char *word) { return std::ranges::count(words, word) != 0; };
  const std::string strategy = source.text(key("sharding_strategy"));
  const bool keepsWeights = says("shard_grad_op") || strategy.ends_with("SHARD_GRAD_OP") ||
                            source.take(key("reshard_after_forward")) == false;
  source.out.set("parallel.zero", says("no_shard") || strategy == "NO_SHARD" ? 0
                                  : keepsWeights                             ? 2
                                                                             : 3);
  if (source.flag(key("offload_params")) || says("offload"))
    for (const char *what : {"optimizer", "parameters"})
      source.out.offload(what);
  source.needless("fsdp_config.* fsdp_version fsdp_final_state_dict_type", because::scheduled);
}

static void translateDeepSpeed(Source &source, const Json &inlined) {
  const std::string path = source.text("deepspeed");
  if (!path.empty() && !isPresent(path))
    return source.out.refuse(strFormat("deepspeed names {}, which was not found, and may set the "
                                       "optimizer or its schedule; import from the folder that "
                                       "Axolotl runs in, or remove the setting",
                                       path));
  if (path.empty() && inlined.empty())
    return;
  DeepSpeedFile file =
      path.empty() ? DeepSpeedFile(source.out, inlined) : DeepSpeedFile(path, source.out);
  file.besideTrainer();
  file.finish();
}

static void translatePrecision(Source &source) {
  Translation &out = source.out;
  const Json brain = source.take("bf16");
  const bool automatic = brain.is_null() || brain == "auto";
  const bool bf16 = source.flag("bfloat16") || (!automatic && source.flag("bf16"));
  const bool fp16 = source.flag("fp16"), float16 = source.flag("float16");
  // "auto" is gptc's default too: bf16 on a GPU that has it, and fp16 on an older one.
  if (bf16 || fp16 || float16 || !automatic)
    out.set("train.precision", bf16 ? "bf16" : fp16 || float16 ? "fp16" : "fp32");
  if (out.current("train.precision") == "fp16")
    out.set("train.loss_scale", {{"window", 2000}, {"hysteresis", 1}});
  if (out.current("train.precision") == "fp32" && source.has("tf32"))
    out.set("train.tf32", source.take("tf32") == "auto" || source.flag("tf32"));
  source.needless("tf32 float32", because::unused);
}

static void translateOptimizer(Source &source) {
  Translation &out = source.out;
  const std::string name = source.choice(
      "optimizer",
      {"adamw_torch_fused", "adamw_torch", "adamw_hf", "adamw_apex_fused", "paged_adamw_32bit",
       "adamw_bnb_8bit", "adamw_8bit", "paged_adamw_8bit", "adamw_torch_8bit", "adamw_torch_4bit",
       "ao_adamw_8bit", "ao_adamw_4bit", "ao_adamw_fp8"});
  if (name.ends_with("8bit") || name.ends_with("4bit") || name.ends_with("fp8"))
    out.warn(strFormat("optimizer is {}, but gptc's AdamW does not round its moments, which take 8 "
                       "bytes for each trained parameter",
                       name));
  if (!source.has("learning_rate"))
    out.demand("optimizer.lr", "learning_rate is missing");
  out.set("optimizer",
          {{"lr", source.number("learning_rate", 0)},
           {"weight_decay", source.number("weight_decay", 0)},
           {"betas", {source.number("adam_beta1", 0.9), source.number("adam_beta2", 0.999)}},
           {"eps", source.number("adam_epsilon", 1e-8)},
           {"clip", source.number("max_grad_norm", 1)}});
}

static void translateWarmup(Source &source) {
  Translation &out = source.out;
  out.set("optimizer.warmup_shape", "linear");
  if (!out.given("optimizer.warmup_steps").is_null() ||
      !out.given("optimizer.warmup_ratio").is_null())
    return source.needless("warmup_steps warmup_ratio", "--set gives the warm-up");
  // transformers 5 takes a fraction here for a share of the run.
  if (const double share = source.number("warmup_steps", 0); share > 0 && share < 1) {
    out.set("optimizer.warmup_ratio", share);
  } else if (source.has("warmup_steps")) {
    // Axolotl lengthens a warm-up of one step.
    const int64_t warmup = source.integer("warmup_steps", 0);
    out.set("optimizer.warmup_steps", warmup == 1 ? 2 : warmup);
  } else if (source.has("warmup_ratio")) {
    out.set("optimizer.warmup_ratio", source.number("warmup_ratio", 0));
  } else {
    out.set("optimizer", {{"warmup_ratio", 0.03}, {"warmup_steps", 100}});
  }
  source.needless("warmup_ratio", because::unused);
}

static void translateSchedule(Source &source) {
  Translation &out = source.out;
  const int64_t limit = std::max<int64_t>(source.integer("max_steps", 0, -1), 0);
  if (!out.given("train.steps").is_null() || !out.given("train.epochs").is_null() ||
      !out.given("train.tokens").is_null())
    source.needless("num_epochs", "--set gives the run's length");
  else if (limit)
    out.set("train.steps", limit);
  else
    out.set("train.epochs", source.number("num_epochs", 1));
  source.needless("num_epochs", "max_steps gives the run's length");
  const Json length = out.current("train.steps");
  const double steps = length.is_null() ? 0 : length.get<double>();

  const std::string shape = source.choice("lr_scheduler", {"cosine", "cosine_with_min_lr", "linear",
                                                           "constant", "constant_with_warmup"});
  out.set("optimizer.schedule", shape.substr(0, shape.find('_')));
  if (shape == "constant")
    source.needless("warmup_steps warmup_ratio", "the scheduler \"constant\" has no warm-up");
  else
    translateWarmup(source);

  const double rate = out.current("optimizer.lr");
  double least = 0;
  if (shape == "cosine_with_min_lr")
    least = source.number("lr_scheduler_kwargs.min_lr",
                          rate * source.number("lr_scheduler_kwargs.min_lr_rate", 0));
  if (shape == "cosine")
    least = rate * source.number("cosine_min_lr_ratio", 0);
  out.set("optimizer.min_lr", least);
  if (shape == "cosine" && least > 0) {
    const double share = source.number("cosine_constant_lr_ratio", 0);
    if (share > 0 && share < 1 && steps > 0)
      out.set("optimizer.decay_steps", std::floor(share * steps));
    else if (share > 0 && share < 1)
      out.demand("optimizer.decay_steps",
                 strFormat("cosine_constant_lr_ratio ends the decay after {:g} of the steps, whose "
                           "number depends on the data",
                           share));
  }
  source.needless("cosine_min_lr_ratio cosine_constant_lr_ratio", because::unused);
}

static void translateRun(Source &source) {
  Translation &out = source.out;
  out.set("train.seed", source.integer("seed", 42));
  out.set("checkpoint.keep", source.count("save_total_limit", 4));
  for (const auto &[name, key] : {std::pair{"logging_steps", "log.every"},
                                  {"eval_steps", "eval.every"},
                                  {"save_steps", "checkpoint.every"}}) {
    if (const double every = source.number(name, 0); every >= 1)
      out.set(key, every);
    else if (source.has(name))
      out.noteNeedless(name, strFormat("it is a share of the run, and '{}' counts steps", key));
  }
  const Json offloading = source.take("activation_offloading");
  if (source.take("gradient_checkpointing") == "offload" ||
      !(offloading.is_null() || offloading == false))
    out.offload("activations");
  else if (source.has("gradient_checkpointing"))
    out.noteNeedless("gradient_checkpointing", because::recomputed);
  if (offloading == false)
    out.noteNeedless("activation_offloading", because::recomputed);
  source.refuse("early_stopping_patience",
                "gptc trains to the end, though it keeps the best weights too; remove the setting");
}

} // namespace gptc::axolotl

namespace gptc {

void importAxolotl(const std::filesystem::path &file, Translation &out) {
  nlohmann::json recipe = parseYaml(Translation::read(file), file, out);
  if (!recipe.is_object() || (!recipe.contains("base_model") && !out.isGivenModel()))
    throw InputError(
        strFormat("{} has no line 'base_model: NAME'; check that it is an Axolotl recipe", file));
  // An empty bf16 is not its default, "auto".
  if (recipe.value("bf16", nlohmann::json(true)).is_null())
    recipe["bf16"] = false;
  const nlohmann::json deepSpeed = axolotl::extract(recipe, "deepspeed", out);
  nlohmann::json overrides = axolotl::extract(recipe, "model_config", out);
  overrides.update(axolotl::extract(recipe, "overrides_of_model_config", out));
  axolotl::numberDatasets(recipe);

  Source source(out);
  source.addAll(recipe);
  source.passOverEmpty();
  // Such a recipe's datasets and options would be refused too, and would bury the cause.
  if (const std::string method = source.text("rl"); !method.empty())
    throw InputError(strFormat("rl is '{}', which the import does not translate; gptc has no "
                               "reinforcement learning, and for DPO see docs/guide/preferences.md",
                               method));
  axolotl::translateModel(source, overrides);
  axolotl::translateData(source);
  axolotl::translateBatch(source);
  axolotl::translateFsdp(source);
  axolotl::translateDeepSpeed(source, deepSpeed);
  axolotl::translatePrecision(source);
  axolotl::translateOptimizer(source);
  axolotl::translateSchedule(source);
  axolotl::translateRun(source);
  axolotl::applyRules(source);
  source.finish();
}

} // namespace gptc
