#include "DeepSpeed.h"

#include "Importers.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Json.h"
#include "support/config/ConfigLayers.h"

#include <cmath>

namespace gptc {

DeepSpeedFile::DeepSpeedFile(const std::filesystem::path &file, Translation &out)
    : source(out), out(out) {
  const Json json = parseJson(readConfiguration(file), file, JsonComments::Allowed);
  if (!json.is_object())
    throw InputError(strFormat("{}: expected a JSON object, found {}", file, json.type_name()));
  source.addAll(json);
}

DeepSpeedFile::DeepSpeedFile(Translation &out, const Json &object) : source(out), out(out) {
  source.addAll(object);
}

bool DeepSpeedFile::isAuto(const std::string &name) { return source.take(name) == "auto"; }

double DeepSpeedFile::number(const std::string &name, const std::string &key, double usual,
                             const Json &trainer) {
  if (!isAuto(name))
    return source.number(name, usual);
  if (out.given(key).is_number())
    return out.claim(key);
  demandAuto(name, key, trainer);
  return usual;
}

void DeepSpeedFile::demandAuto(const std::string &name, const std::string &key,
                               const Json &trainer) {
  out.demand(key, strFormat("{} is \"auto\", so the script decides it{}", name,
                            trainer.is_null() ? ""
                                              : strFormat(" (the Trainer's default is {})",
                                                          printJson(trainer, -1))));
}

BatchSizes DeepSpeedFile::batch(const BatchSizes &outside, int64_t ranksPerCopy,
                                const std::string &why) {
  const auto read = [&](const char *name, int64_t other) {
    const int64_t own = isAuto(name) ? 0 : source.count(name, 0);
    if (own && other && own != other)
      out.refuse(strFormat("{} is {}, but the flags make it {}; change one", name, own, other));
    return own ? own : other;
  };
  BatchSizes sizes{read("train_batch_size", outside.global),
                   read("train_micro_batch_size_per_gpu", outside.micro),
                   read("gradient_accumulation_steps", outside.accumulation)};
  const bool open = isAuto("train_batch_size") || isAuto("gradient_accumulation_steps");
  if (!sizes.micro && out.given("train.micro_batch").is_number())
    sizes.micro = out.given("train.micro_batch");
  const int64_t each = sizes.micro * sizes.accumulation;
  if (sizes.global && each && sizes.global % each == 0 && !out.knowsDevices())
    out.set("target.devices", sizes.global / each * ranksPerCopy);

  const int64_t ranks = out.dataRanks(ranksPerCopy, why);
  const int64_t round = std::max<int64_t>(sizes.micro, 1) * ranks;
  if (!sizes.global && sizes.micro && (sizes.accumulation || !open)) {
    sizes.global = round * std::max<int64_t>(sizes.accumulation, 1);
    out.noteBatchFollowsDevices();
  } else if (!sizes.global) {
    out.demand("train.global_batch", "the file does not settle the global batch");
  } else if (sizes.global % round || (each && sizes.global != each * ranks)) {
    out.refuse(strFormat("train_batch_size is {}, which is not the micro-batch times the "
                         "accumulation times {}; check --devices",
                         sizes.global, formatCount(ranks, "data-parallel rank")));
  } else if (!sizes.micro && !isAuto("train_micro_batch_size_per_gpu")) {
    sizes.micro = sizes.global / ranks / std::max<int64_t>(sizes.accumulation, 1);
  }
  return sizes;
}

void DeepSpeedFile::zero() {
  const std::string section = "zero_optimization.";
  const bool isFlag = source.has("zero_optimization"); // The format of early releases.
  const int64_t stage =
      isFlag ? int64_t{source.flag("zero_optimization")} : source.integer(section + "stage", 0);
  out.set("parallel.zero", stage);
  const std::string oldParameters = source.either(
      {"zero_optimization.cpu_offload_param", "zero_optimization.cpu_offload_params"});
  for (const auto &[name, old, ours, minStage] :
       {std::tuple("offload_optimizer", section + "cpu_offload", "optimizer", 1),
        {"offload_param", oldParameters, "parameters", 3}}) {
    if (stage < minStage) {
      source.needless(strFormat("{}{}.* {}", section, name, old), because::unused);
      continue;
    }
    const std::string key = strFormat("{}{}.device", section, name);
    const std::string device = source.choice(key, {"none", "cpu", "nvme"});
    if (device == "nvme")
      out.warn(key + " is nvme, but gptc offloads only to host memory");
    if (source.flag(old) || device != "none")
      out.offload(ours);
  }
  if (source.flag("activation_checkpointing.cpu_checkpointing"))
    out.offload("activations");

  std::string tuning =
      "aio.* activation_checkpointing.* communication_data_type prescale_gradients "
      "gradient_predivide_factor sparse_gradients disable_allgather data_types.*";
  for (const char *name : {"offload_optimizer.*",
                           "offload_param.*",
                           "cpu_offload_use_pin_memory",
                           "overlap_comm",
                           "contiguous_gradients",
                           "reduce_scatter",
                           "reduce_bucket_size",
                           "allgather_partitions",
                           "allgather_bucket_size",
                           "sub_group_size",
                           "round_robin_gradients",
                           "memory_efficient_linear",
                           "stage3_max_live_parameters",
                           "stage3_max_reuse_distance",
                           "stage3_prefetch_bucket_size",
                           "stage3_param_persistence_threshold",
                           "stage3_model_persistence_threshold",
                           "zero_hpz_partition_size",
                           "mics_*",
                           "ignore_unused_parameters",
                           "use_multi_rank_bucket_allreduce"})
    tuning += strFormat(" {}{}", section, name);
  source.needless(tuning, because::scheduled);
  source.needless("zero_optimization.stage3_gather_16bit_weights_on_model_save "
                  "zero_optimization.stage3_gather_fp16_weights_on_model_save "
                  "zero_optimization.elastic_checkpoint zero_optimization.load_from_fp32_weights "
                  "checkpoint.*",
                  because::saved);
  source.refuse("zero_optimization.zero_quantized_*", "gptc does not quantize what it sends");
}

void DeepSpeedFile::precision() {
  const std::string brain = source.either({"bf16.enabled", "bfloat16.enabled"});
  const bool open = isAuto("fp16.enabled") || isAuto(brain);
  const bool fp16 = !isAuto("fp16.enabled") && source.flag("fp16.enabled");
  const bool bf16 = !isAuto(brain) && source.flag(brain);
  if (fp16 && bf16)
    out.refuse("fp16.enabled and bf16.enabled are both true; keep one");
  if (fp16 || bf16 || !open)
    out.set("train.precision", fp16 ? "fp16" : bf16 ? "bf16" : "fp32");
  else
    demandAuto("the precision", "train.precision", "fp32");
  source.needless("fp16.auto_cast bf16.immediate_grad_update", because::compiled);
  source.refuse("amp.enabled torch_autocast.enabled", "use fp16 or bf16 instead");
  source.needless("amp.* torch_autocast.*", because::unused);
  source.refuse("fp16.consecutive_hysteresis fp16.fp16_master_weights_and_grads",
                "gptc has only the usual loss scale and fp32 master weights");
  if (!fp16 && !isAuto("fp16.enabled"))
    return source.needless("fp16.*", because::unused);
  if (const double fixed = source.number("fp16.loss_scale", 0); fixed > 0) {
    out.fixLossScale(fixed);
    return source.needless("fp16.initial_scale_power fp16.loss_scale_window fp16.hysteresis "
                           "fp16.min_loss_scale",
                           because::unused);
  }
  out.set("train.loss_scale",
          {{"initial", std::exp2(source.number("fp16.initial_scale_power", 16))},
           {"window", source.count("fp16.loss_scale_window", 1000)},
           {"hysteresis", source.count("fp16.hysteresis", 2)},
           {"min", source.number("fp16.min_loss_scale", 1)}});
}

void DeepSpeedFile::engine() {
  zero();
  precision();
  if (!source.has("gradient_clipping") && out.given("optimizer.clip").is_null())
    out.warn("gradient_clipping is missing, so 1 was assumed. Before 0.19.3, DeepSpeed did not "
             "clip: --set optimizer.clip=0");
  out.set("optimizer.clip", number("gradient_clipping", "optimizer.clip", 1, 1));
}

/// DeepSpeed steps its scheduler after each update, so the first two updates use the lowest rate.
void DeepSpeedFile::schedule() {
  const std::string name = "scheduler.params.";
  const std::string type =
      source.choice("scheduler.type", {"WarmupLR", "WarmupDecayLR", "WarmupCosineLR"});
  const bool cosine = type == "WarmupCosineLR";
  const auto warmup = static_cast<int64_t>(std::clamp(
      number(name + "warmup_num_steps", "optimizer.warmup_steps", 1000, 0), 2.0, 0x1p40));
  const double optimizersRate = rate;
  if (!cosine && !isAuto(name + "warmup_max_lr"))
    rate = source.number(name + "warmup_max_lr", type == "WarmupLR" ? rate : 1e-3);
  if (rate != optimizersRate && source.has("optimizer.params.lr"))
    out.warn(strFormat("optimizer.params.lr has no effect: the scheduler's peak is {:g}", rate));
  if (!source.has("optimizer.type") && rate == 0)
    out.demand("optimizer.lr", "neither an optimizer nor the scheduler gives the rate");
  rate = out.givenOr("optimizer.lr", rate);
  const std::string start = name + (cosine ? "warmup_min_ratio" : "warmup_min_lr");
  const double lowest = isAuto(start) ? 0 : source.number(start, 0) * (cosine ? rate : 1);
  out.set("optimizer", {{"lr", rate},
                        {"delay_steps", 1},
                        {"warmup_steps", warmup},
                        {"warmup_from", lowest},
                        {"warmup_shape", source.choice(name + "warmup_type", {"log", "linear"})},
                        {"schedule", cosine               ? "cosine"
                                     : type == "WarmupLR" ? "constant"
                                                          : "linear"}});
  source.refuse(name + "last_batch_iteration", "the schedule would not start at its beginning", -1);
  if (type == "WarmupLR")
    return;
  const std::string length = name + "total_num_steps";
  const bool open = isAuto(length) || !source.has(length);
  if (open)
    out.demand("train.steps", length + " is not given");
  const int64_t total = !open ? source.count(length, 0)
                        : out.given("train.steps").is_null()
                            ? 1
                            : out.given("train.steps").get<int64_t>();
  out.set("train.steps", total);
  out.set("optimizer.min_lr", cosine ? rate * source.number(name + "cos_min_ratio", 1e-4) : lowest);
  // The cosine decay starts counting one step earlier than the linear decay.
  if (const int64_t end = std::max(total, warmup + int64_t{cosine}) - int64_t{cosine};
      !open || end != total)
    out.set("optimizer.decay_steps", end);
  if (cosine)
    out.set("optimizer.decay_start", warmup - 1);
  if (cosine && lowest > 0)
    out.warn("the very first update is at " + start + " times the rate, and in DeepSpeed at 0");
}

void DeepSpeedFile::optimizerAndSchedule() {
  const std::string name = "optimizer.params.";
  if (source.has("optimizer.type")) {
    const std::string type = source.choice("optimizer.type", {"AdamW", "Adam", "adamw", "adam"});
    rate = number(name + "lr", "optimizer.lr", 1e-3, nullptr);
    const bool fromTorch = source.flag(name + "torch_adam");
    const double decay =
        number(name + "weight_decay", "optimizer.weight_decay", fromTorch ? 0.01 : 0, 0);
    if (!source.flag(name + "adam_w_mode", true) && type.size() == 4 && decay > 0)
      out.refuse(name + "adam_w_mode would change the training: gptc's weight decay is AdamW's");
    const Json betas = source.take(name + "betas"), usual{0.9, 0.999};
    if (betas == "auto")
      demandAuto(name + "betas", "optimizer.betas", usual);
    // An optimizer that DeepSpeed creates has one parameter group, so vectors decay too.
    out.set("optimizer", {{"lr", rate},
                          {"weight_decay", decay},
                          {"decay_vectors", decay > 0},
                          {"betas", betas.is_null() || betas == "auto" ? usual : betas},
                          {"eps", number(name + "eps", "optimizer.eps", 1e-8, 1e-8)}});
    source.refuse(name + "amsgrad", "gptc's AdamW is the plain one");
    source.refuse(name + "bias_correction", "gptc's AdamW is the plain one", true);
    source.needless("optimizer.legacy_fusion " + name + "fused", because::compiled);
  } else if (source.has(name + "lr")) {
    source.refuse(name + "*", "its optimizer.type is missing");
  } else {
    for (const char *key : {"optimizer.weight_decay", "optimizer.betas"})
      out.demand(key, "the file has no optimizer, so the script makes it");
    if (!source.has("scheduler.type"))
      out.demand("optimizer.lr", "the file has no optimizer, so the script makes it");
  }
  if (source.has("scheduler.type"))
    return schedule();
  out.demand("optimizer.schedule",
             "the file has no scheduler, so the rate is \"constant\" unless the script has one");
}

void DeepSpeedFile::passOverOptimizer() {
  source.needless("optimizer.* scheduler.*", "Megatron hands DeepSpeed its own, from its flags");
  source.needless("steps_per_print", "--log-interval is taken instead");
}

void DeepSpeedFile::besideTrainer() {
  zero();
  source.needless("zero_optimization.max_live_parameters zero_optimization.max_reuse_distance",
                  because::scheduled);
  source.needless("zero_optimization.gather_16bit_weights_on_model_save", because::saved);
  source.refuse("optimizer.type", because::otherOptimizer, "AdamW");
  source.refuse("scheduler.type", "DeepSpeed's scheduler would replace the recipe's; remove it");
  source.needless("train_batch_size train_micro_batch_size_per_gpu gradient_accumulation_steps "
                  "gradient_clipping steps_per_print bf16.* fp16.* optimizer.* scheduler.*",
                  "the recipe gives these, and DeepSpeed's file only repeats them");
}

void DeepSpeedFile::finish() {
  source.needless(
      "wall_clock_breakdown memory_breakdown dump_state flops_profiler.* comms_logger.*",
      because::profiled);
  source.needless("tensorboard.* wandb.* csv_monitor.* comet.*", because::logged);
  source.needless(
      "zero_allow_untested_optimizer zero_force_ds_cpu_optimizer compile.* autotuning.*",
      because::compiled);
  for (const char *feature : {"curriculum_learning", "data_efficiency", "progressive_layer_drop",
                              "elasticity", "eigenvalue", "quantize_training", "hybrid_engine"}) {
    source.refuse(strFormat("{}.enabled", feature), "gptc has no such feature");
    source.needless(strFormat("{}.*", feature), because::unused);
  }
  source.refuse("sparse_attention.* compression_training.*", "gptc has no such feature");
  source.finish();
}

void importDeepSpeed(const std::filesystem::path &path, Translation &out) {
  DeepSpeedFile file(path, out);
  if (!out.isGivenModel())
    out.refuse("a DeepSpeed file has no model; add --set model.from=FOLDER, or the model's keys");
  out.demand("train.seq_len", "a DeepSpeed file has no sequence length");
  const nlohmann::json given = out.given("parallel.tensor");
  const int64_t tensor = file.source.count("tensor_parallel.autotp_size",
                                           given.is_number() ? given.get<int64_t>() : 1);
  const BatchSizes batch = file.batch({}, tensor, "its tensor ranks");
  out.set("parallel.tensor", tensor);
  if (batch.global)
    out.set("train.global_batch", batch.global);
  if (batch.micro)
    out.set("train.micro_batch", batch.micro);
  if (file.source.has("steps_per_print"))
    out.set("log.every", file.source.count("steps_per_print", 0));
  file.engine();
  file.optimizerAndSchedule();
  file.finish();
}

} // namespace gptc
