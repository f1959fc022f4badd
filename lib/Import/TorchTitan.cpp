// torchtitan's TOML file and `--section.key` flags, over the defaults of its release 0.2.2.
#include "Flags.h"
#include "Importers.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"
#include "support/Json.h"

#include <cmath>

// The library asserts things about its input, such as how a table's name begins, just before it
// reports them as errors. With NDEBUG it would assume them, so they are turned off instead.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

namespace gptc {
namespace {

nlohmann::json parseToml(const std::string &text, const std::filesystem::path &file) {
  // The library recurses for each part of a dotted name, and each takes a dot.
  constexpr int64_t mostDots = 1024;
  if (std::ranges::count(text, '.') > mostDots)
    throw InputError(concat(file, " has more than ", formatCount(mostDots, "dot"),
                            ", so its names may nest too deeply; check that it is the right file"));
  try {
    const toml::table table = toml::parse(text);
    std::ostringstream json;
    json << toml::json_formatter(table);
    return parseJson(json.str(), file, JsonComments::Refused);
  } catch (const toml::parse_error &error) {
    throw InputError(concat(file, ":", error.source().begin.line, ":", error.source().begin.column,
                            ": ", error.description()));
  }
}

void translateModel(Source &source) {
  Translation &out = source.out;
  const std::string assets = source.either({"model.hf_assets_path", "model.tokenizer_path"});
  if (const std::string path = source.text(assets); !path.empty() && isPresent(path))
    out.set("data.tokenizer", path);
  else if (out.given("data.tokenizer").is_null())
    out.warn(concat(assets, " was not found; to train on text, set 'data.tokenizer'"));
  source.refuse("model.converters", "gptc computes in 16 or 32 bits");
  if (out.isGivenModel()) {
    if (out.given("model.model_type") == "llama")
      out.set("model.initializer", "torchtitan");
    else if (!out.given("model.model_type").is_null())
      out.warn("random weights of this model get gptc's deviations, not torchtitan's");
    return source.needless("model.name model.flavor", "--set gives the model");
  }

  struct Flavor {
    int64_t width, layers, heads, keyHeads, inner, vocabulary;
  };
  const std::map<std::string, Flavor> flavors{{"debugmodel", {256, 6, 16, 16, 768, 2048}},
                                              {"8B", {4096, 32, 32, 8, 14336, 128256}},
                                              {"70B", {8192, 80, 64, 8, 28672, 128256}},
                                              {"405B", {16384, 126, 128, 8, 53248, 128256}}};
  source.choice("model.name", {"llama3"});
  const Flavor size =
      flavors.at(source.choice("model.flavor", {"debugmodel", "8B", "70B", "405B"}));
  out.set("model", {{"model_type", "llama"},
                    {"initializer", "torchtitan"},
                    {"hidden_size", size.width},
                    {"num_hidden_layers", size.layers},
                    {"num_attention_heads", size.heads},
                    {"num_key_value_heads", size.keyHeads},
                    {"intermediate_size", size.inner},
                    {"vocab_size", size.vocabulary},
                    {"rms_norm_eps", 1e-5},
                    {"rope_theta", 500000}});
  out.setLlama3Scaling(8);
}

/// Returns the sequences that all devices take at a time, over the global batch.
double translateLayout(Source &source) {
  Translation &out = source.out;
  const auto degree = [&](const char *kind) {
    return std::min<int64_t>(source.count(concat("parallelism.", kind, "_degree"), 1), 1 << 12);
  };
  const int64_t tensor = degree("tensor_parallel"), copies = degree("data_parallel_replicate");
  const int64_t ranksPerCopy = tensor * degree("pipeline_parallel") * degree("context_parallel");
  for (const char *kind : {"pipeline", "context", "expert"})
    out.noteMissingParallelism(concat("parallelism.", kind, "_parallel_degree"),
                               degree(concat(kind, "_parallel").c_str()), kind);
  const int64_t shards = source.integer("parallelism.data_parallel_shard_degree", -1, -1);
  if (shards > 0 && !out.knowsDevices())
    out.set("target.devices",
            static_cast<double>(shards) * static_cast<double>(copies * ranksPerCopy));
  const int64_t ranks = out.dataRanks(ranksPerCopy, "its tensor, pipeline and context ranks");
  if (ranks % copies || (shards > 0 && ranks != shards * copies))
    out.refuse(concat("the degrees of parallelism do not make ",
                      formatCount(out.devices(), "device"), "; check --devices"));
  if (copies > 1 && ranks > copies)
    out.warn(
        "parallelism.data_parallel_replicate_degree: gptc shards over all data-parallel ranks");
  out.set("parallel", {{"tensor", tensor}, {"zero", out.devices() / tensor > copies ? 3 : 0}});

  const int64_t micro =
      source.count(source.either({"training.local_batch_size", "training.batch_size"}), 8);
  int64_t batch = source.integer("training.global_batch_size", -1, -1);
  if (batch < 0) {
    batch = micro * ranks;
    out.noteBatchFollowsDevices();
  }
  out.set("train", {{"global_batch", batch},
                    {"micro_batch", micro},
                    {"seq_len", source.count("training.seq_len", 2048)}});
  if (source.flag("training.enable_cpu_offload"))
    for (const char *what : {"optimizer", "parameters"})
      out.offload(what);
  const std::string mode =
      source.choice("activation_checkpoint.mode", {"selective", "full", "none", "memory_budget"});
  if (mode == "full" || mode == "none")
    out.set("memory.recompute", mode);
  else if (source.has("activation_checkpoint.mode"))
    out.noteNeedless("activation_checkpoint.mode", "gptc recomputes what the memory requires");
  source.needless("activation_checkpoint.*", "gptc recomputes what the memory requires");
  return static_cast<double>(ranks) / static_cast<double>(batch);
}

void translateTitanOptimizer(Source &source) {
  Translation &out = source.out;
  const double rate = out.givenOr("optimizer.lr", source.number("optimizer.lr", 8e-4));
  const double decay = source.number("optimizer.weight_decay", 0.1);
  if (source.choice("optimizer.name", {"AdamW", "Adam"}) == "Adam" && decay > 0)
    out.refuse("optimizer.name would change the training: gptc's weight decay is AdamW's");
  out.set(
      "optimizer",
      {{"lr", rate},
       {"weight_decay", decay},
       {"decay_vectors", true},
       {"betas", {source.number("optimizer.beta1", 0.9), source.number("optimizer.beta2", 0.95)}},
       {"eps", source.number("optimizer.eps", 1e-8)},
       {"clip", source.number("training.max_norm", 1)}});

  const auto steps = static_cast<int64_t>(
      out.givenOr("train.steps", static_cast<double>(source.integer("training.steps", 10000))));
  const int64_t total = source.integer("lr_scheduler.total_steps", steps);
  const int64_t warmup = std::min(source.integer("lr_scheduler.warmup_steps", 200), total);
  const double span =
      std::nearbyint(static_cast<double>(total) * source.number("lr_scheduler.decay_ratio", 1));
  const double least =
      source.number(source.either({"lr_scheduler.min_lr_factor", "lr_scheduler.lr_min"}), 0);
  out.set("train.steps", steps);
  out.set(
      "optimizer",
      {{"schedule", source.choice("lr_scheduler.decay_type", {"linear", "sqrt", "cosine"})},
       {"min_lr", rate * least},
       {"warmup_shape", "torchtitan"},
       {"warmup_steps", warmup},
       {"decay_start", std::max(static_cast<double>(warmup), static_cast<double>(total) - span)},
       // Unless the source fixes it, it follows a later change of the length.
       {"decay_steps", source.has("lr_scheduler.total_steps") ? nlohmann::json(total) : nullptr}});
  const bool half =
      source.choice("training.mixed_precision_param", {"bfloat16", "float32"}) == "bfloat16";
  out.set("train.precision", half ? "bf16" : "fp32");
  source.refuse("training.dtype training.mixed_precision_reduce",
                "gptc keeps master weights and sums gradients in fp32", "float32");
}

void translateRun(Source &source, double ranksOverBatch) {
  Translation &out = source.out;
  out.set("log.every", source.count("metrics.log_freq", 10));
  if (const std::string seed = source.either({"debug.seed", "training.seed"}); source.has(seed))
    out.set("train.seed", source.integer(seed, 0));
  if (out.given("model.from").is_null())
    source.refuse("checkpoint.initial_load_path checkpoint.initial_load_in_hf",
                  "gptc cannot read those checkpoints; add --set model.from=FOLDER, for a Hugging "
                  "Face folder");
  if (source.flag(source.either({"checkpoint.enable", "checkpoint.enable_checkpoint"}))) {
    out.set("checkpoint.every", source.integer("checkpoint.interval", 500));
    const int64_t kept = source.integer("checkpoint.keep_latest_k", 10);
    out.set("checkpoint.keep", kept ? kept : INT32_MAX);
  } else {
    out.set("checkpoint.every", 0);
    source.needless("checkpoint.interval checkpoint.keep_latest_k", because::unused);
  }
  source.needless(
      "training.dataset training.dataset_path validation.dataset validation.dataset_path",
      "gptc downloads nothing; 'data.train' and 'data.validation' name files");
  if (!source.flag(source.either({"validation.enable", "validation.enabled"}))) {
    out.set("eval.batches", 0);
    return source.needless("validation.*", because::unused);
  }
  const int64_t steps = source.integer("validation.steps", -1, -1);
  const auto sequences =
      static_cast<double>(steps * source.count("validation.local_batch_size", 8));
  out.set("eval", {{"every", source.count("validation.freq", 10)},
                   {"batches", steps < 0 ? INT32_MAX : std::ceil(sequences * ranksOverBatch)}});
  source.needless("validation.seq_len", "gptc evaluates at 'train.seq_len'");
}

void applyRules(Source &source) {
  source.refuse("fault_tolerance.enable",
                "gptc's ranks stay in step, and resume from a checkpoint");
  source.refuse("experimental.* job.custom_config_module debug.moe_force_load_balance",
                "gptc runs no code of torchtitan's");
  source.needless("quantize.* float8.* fault_tolerance.* model.print_after_conversion",
                  because::unused);
  source.needless("job.dump_folder checkpoint.folder", because::folder);
  source.needless(
      "job.description job.print_config job.print_args job.save_config_file job.config_file "
      "job.use_for_integration_test",
      "run.json records the configuration");
  source.needless("metrics.enable_tensorboard metrics.save_tb_folder metrics.enable_wandb "
                  "metrics.disable_color_printing metrics.save_for_all_ranks",
                  because::logged);
  source.needless("profiling.*", because::profiled);
  source.needless("memory_estimation.*", "'gptc plan' gives the memory");
  source.needless("compile.* training.compile training.gc_* optimizer.implementation "
                  "optimizer.early_step_in_backward",
                  because::compiled);
  source.needless(
      "parallelism.fsdp_reshard_after_forward parallelism.enable_async_tensor_parallel "
      "parallelism.disable_loss_parallel parallelism.enable_compiled_autograd "
      "parallelism.pipeline_parallel_schedule* parallelism.pipeline_parallel_*layers* "
      "parallelism.pipeline_parallel_microbatch_size "
      "parallelism.pipeline_parallel_expert_parallel_overlap "
      "parallelism.module_fqns_per_model_part parallelism.context_parallel_load_balancer "
      "parallelism.context_parallel_rotate_method parallelism.expert_tensor_parallel_degree "
      "parallelism.expert_parallel_comm_backend comm.* *.dataloader.*",
      because::scheduled);
  source.needless("checkpoint.initial_load_* checkpoint.last_save_* checkpoint.export_dtype "
                  "checkpoint.async_mode "
                  "checkpoint.load_step checkpoint.exclude_from_loading "
                  "checkpoint.enable_first_step_checkpoint "
                  "checkpoint.enable_ft_dataloader_checkpoints checkpoint.create_seed_checkpoint "
                  "checkpoint.load_only",
                  because::saved);
  source.needless("debug.deterministic* training.deterministic",
                  "gptc's reruns are always bit-identical");
}

} // namespace

void importTorchTitan(const std::filesystem::path &file, std::span<const std::string> flags,
                      Translation &out) {
  Source source(out);
  source.addAll(parseToml(Translation::read(file), file));
  addFlags(source, flags, [](std::string flag) {
    std::ranges::replace(flag, '-', '_');
    return flag.substr(2);
  });
  translateModel(source);
  const double ranksOverBatch = translateLayout(source);
  translateTitanOptimizer(source);
  translateRun(source, ranksOverBatch);
  applyRules(source);
  source.finish();
}

} // namespace gptc
