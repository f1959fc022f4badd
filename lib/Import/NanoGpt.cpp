// nanoGPT: a recipe and `--key=value` flags, over the defaults of its train.py.
#include "Flags.h"
#include "Importers.h"
#include "Recipe.h"
#include "support/base/Format.h"
#include "support/data/NanoGptMeta.h"
#include "support/system/Files.h"

namespace gptc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// The numeric defaults of train.py. A recipe's expressions may refer to them.
const Json &defaults() {
  static const Json numbers = {{"n_layer", 12},
                               {"n_head", 12},
                               {"n_embd", 768},
                               {"dropout", 0},
                               {"batch_size", 12},
                               {"block_size", 1024},
                               {"gradient_accumulation_steps", 40},
                               {"learning_rate", 6e-4},
                               {"min_lr", 6e-5},
                               {"warmup_iters", 2000},
                               {"lr_decay_iters", 600000},
                               {"max_iters", 600000},
                               {"beta1", 0.9},
                               {"beta2", 0.95},
                               {"weight_decay", 0.1},
                               {"grad_clip", 1},
                               {"eval_interval", 2000},
                               {"eval_iters", 200},
                               {"log_interval", 1}};
  return numbers;
}

class NanoGpt {
public:
  NanoGpt(Source &source, const std::optional<fs::path> &recipe) : source(source), out(source.out) {
    dataset = source.text("dataset", "openwebtext");
    data = fs::path("data") / dataset;
    // A recipe lies in config/, beside data/.
    if (recipe && !isPresent(data))
      if (const fs::path beside = fs::absolute(*recipe).parent_path().parent_path() / data;
          isPresent(beside))
        data = beside;
  }

  void translate() {
    model();
    batch();
    optimizer();
    device();
    source.needless("out_dir", because::folder);
    source.needless("always_save_checkpoint", "gptc keeps both the latest and the best weights");
    source.needless("wandb_log wandb_project wandb_run_name", because::logged);
    source.needless("compile", because::compiled);
    source.needless("backend", because::scheduled);
  }

private:
  double number(const char *name) { return source.number(name, defaults().at(name)); }
  int64_t count(const char *name) { return source.count(name, defaults().at(name)); }
  int64_t integer(const char *name) { return source.integer(name, defaults().at(name)); }

  int64_t vocabulary() {
    if (isPresent(data / "meta.pkl"))
      return readNanoGptMeta(data / "meta.pkl").size;
    constexpr int64_t withoutMeta = 50304;
    if (isPresent(data / "train.bin") || !out.given("model.vocab_size").is_null())
      return withoutMeta;
    // Only for nanoGPT's own datasets is it known what preparing them will give.
    const int64_t size = dataset == "shakespeare_char" ? 65 : withoutMeta;
    if (dataset == "openwebtext" || dataset == "shakespeare" || dataset == "shakespeare_char")
      out.warn(strFormat("{} is not prepared yet, so a vocabulary of {} was assumed", data,
                         formatCount(size)));
    else
      out.demand(
          "model.vocab_size",
          strFormat("{} is not prepared yet, so the size of its vocabulary is unknown", data));
    return size;
  }

  void shape(int64_t layers, int64_t heads, int64_t width, int64_t tokens, bool bias) {
    out.set("model.num_hidden_layers", layers);
    out.set("model.num_attention_heads", heads);
    out.set("model.hidden_size", width);
    out.set("model.vocab_size", tokens);
    out.set("model.bias", bias);
  }

  void model() {
    out.set("model.model_type", "gpt2");
    out.set("model.activation_function", "gelu"); // Also with OpenAI's weights.
    for (const char *key : {"model.embd_pdrop", "model.attn_pdrop", "model.resid_pdrop"})
      out.set(key, number("dropout"));
    const std::string start =
        source.choice("init_from", {"scratch", "gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl"});
    if (start == "scratch")
      return shape(count("n_layer"), count("n_head"), count("n_embd"), vocabulary(),
                   source.flag("bias"));

    constexpr int64_t headSize = 64;
    const std::map<std::string, std::pair<int64_t, int64_t>> sizes{{"gpt2", {12, 12}},
                                                                   {"gpt2-medium", {24, 16}},
                                                                   {"gpt2-large", {36, 20}},
                                                                   {"gpt2-xl", {48, 25}}};
    const auto [layers, heads] = sizes.at(start);
    shape(layers, heads, heads * headSize, 50257, true);
    out.set("model.max_position_embeddings", 1024);
    out.set("model.from", start);
    source.needless("n_layer n_head n_embd bias", "the pretrained model has its own");
    if (out.given("model.from").is_null() && !isPresent(start))
      out.warn(strFormat(
          "to train, first fetch the weights: hf download openai-community/{} --local-dir {}",
          start, start));
  }

  /// nanoGPT divides the accumulation among its devices, so the batch is the same for any number.
  void batch() {
    const int64_t micro = count("batch_size"), accumulation = count("gradient_accumulation_steps");
    out.set("train.seq_len", count("block_size"));
    out.set("train.global_batch", micro * accumulation);
    out.set("train.micro_batch", micro);
    // nanoGPT takes one extra step, but only after its last evaluation and checkpoint.
    const int64_t steps = integer("max_iters");
    out.set("train.steps", source.flag("eval_only") ? 0 : steps);
    out.set("eval.every", count("eval_interval"));
    out.set("checkpoint.every", count("eval_interval"));
    out.set("eval.batches", (integer("eval_iters") + accumulation - 1) / accumulation);
    out.set("log.every", count("log_interval"));
    if (out.given("data.train").is_null()) {
      out.set("data.train", (data / "train.bin").string());
      out.set("data.validation", (data / "val.bin").string());
    }
  }

  void optimizer() {
    out.set("optimizer.lr", number("learning_rate"));
    out.set("optimizer.betas", {number("beta1"), number("beta2")});
    out.set("optimizer.weight_decay", number("weight_decay"));
    out.set("optimizer.clip", number("grad_clip"));
    if (!source.flag("decay_lr", true)) {
      out.set("optimizer.schedule", "constant");
      return source.needless("min_lr warmup_iters lr_decay_iters", because::unused);
    }
    out.set("optimizer.schedule", "cosine");
    if (out.givenOr("optimizer.min_lr", number("min_lr")) >
        out.givenOr("optimizer.lr", number("learning_rate")))
      out.refuse(strFormat("min_lr is {:g}{}, so the rate would rise as it decays; add "
                           "--min_lr=... or --decay_lr=False",
                           number("min_lr"), source.has("min_lr") ? "" : " by default"));
    out.set("optimizer.min_lr", number("min_lr"));
    out.set("optimizer.warmup_steps", integer("warmup_iters"));
    out.set("optimizer.decay_steps", integer("lr_decay_iters"));
  }

  void device() {
    if (source.has("device") && source.text("device") == "cpu")
      out.set("target.kind", "cpu");
    else if (source.has("device"))
      out.noteNeedless(source.shown("device"),
                       "gptc takes an NVIDIA GPU if there is one, and else the CPU");
    if (!source.has("dtype"))
      return;
    if (source.take("dtype").is_object())
      return out.noteNeedless(source.shown("dtype"),
                              "gptc takes bf16 where the GPU has it, and else fp16");
    const std::string type = source.choice("dtype", {"bfloat16", "float16", "float32"});
    out.set("train.precision", type == "bfloat16" ? "bf16" : type == "float16" ? "fp16" : "fp32");
    if (type == "float32" && out.given("train.precision").is_null())
      out.set("train.tf32", true);
    if (type == "float16") // Match PyTorch's GradScaler.
      out.set("train.loss_scale", {{"window", 2000}, {"hysteresis", 1}});
  }

  Source &source;
  Translation &out;
  std::string dataset;
  fs::path data;
};

} // namespace

void importNanoGpt(const std::optional<fs::path> &file, std::span<const std::string> flags,
                   Translation &out) {
  Source source(out);
  Recipe recipe;
  for (const auto &[name, value] : defaults().items())
    recipe.variables[name] = {value};
  if (file)
    recipe.read(Translation::read(*file), *file);
  for (const auto &[name, variable] : recipe.variables)
    if (variable.line > 0)
      source.add(name, strFormat("{} (line {})", name, variable.line), variable.value);
  addFlags(source, flags, [](const std::string &flag) { return flag.substr(2); });
  NanoGpt(source, file).translate();
  // Accept a helper variable only if an applied setting depends on it. A variable used only in,
  // say, a log's run name may be a fork's own setting.
  std::vector<std::string> serving;
  for (const auto &[name, variable] : recipe.variables)
    if (source.isApplied(name))
      serving.push_back(name);
  while (!serving.empty()) {
    const std::set<std::string> uses = std::exchange(recipe.variables[serving.back()].uses, {});
    serving.pop_back();
    for (const std::string &name : uses) {
      if (!recipe.variables.contains(name))
        continue;
      source.needless(name, "it served only in other values");
      serving.push_back(name);
    }
  }
  source.finish();
}

} // namespace gptc
