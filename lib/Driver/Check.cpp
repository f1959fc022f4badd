// Both sides draw the same weights and dropout masks, since randomness is the same on every target.
#include "Check.h"

#include "Cache.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/base/Random.h"
#include "support/config/Settings.h"
#include "support/contract/KernelShapes.h"
#include "support/system/Files.h"
#include "support/system/ScratchFolder.h"
#include "support/tensors/Safetensors.h"
#include "support/weights/RunFolder.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"

#include <cmath>
#include <iomanip>

namespace fs = std::filesystem;

namespace gptc {
namespace {

/// Enough for each entry point to run, be captured as a graph, and be replayed.
constexpr int64_t steps = 4, batch = 4;
constexpr const char *gradientsFile = "gradients.safetensors";

struct Outcome {
  std::string banner;
  std::vector<double> losses, norms;
  std::map<std::string, std::vector<float>> gradients;
};

/// The largest error of one quantity. Once NaN, it stays so.
struct Worst {
  const char *quantity;
  double allowed;
  double error = 0;
  std::string where = "";

  void note(double found, const std::string &place) {
    if (!std::isnan(error) && !(found < error)) {
      error = found;
      where = place;
    }
  }
};

std::string randomTokens(const Config &config) {
  std::vector<uint16_t> ids(steps * batch * config.integer("train.seq_len") + 1);
  for (auto [index, id] : llvm::enumerate(ids))
    id = mix64(index + 1) % std::min<int64_t>(config.integer("model.vocab_size"), UINT16_MAX + 1);
  return {reinterpret_cast<const char *>(ids.data()), ids.size() * sizeof(uint16_t)};
}

Outcome train(Config config, const fs::path &run) {
  config.set("debug.gradients", (run / gradientsFile).native());
  const Target target = resolveTarget(config);
  const std::string executable = findOrBuild(config, target), log = concat(run, ".log");
  const std::optional<llvm::StringRef> redirects[] = {llvm::StringRef(), log, log};
  const int status = llvm::sys::ExecuteAndWait(
      executable, {executable, "--out", run.native(), "--config", config.toJson()}, std::nullopt,
      redirects);
  Outcome outcome{fs::exists(log) ? readFile(log) : "", {}, {}, {}};
  if (status != 0)
    throw RunError(concat("the check failed on ", config.text("target.kind"), ":\n",
                          llvm::StringRef(outcome.banner).rtrim().str()));

  const std::string metrics = readFile(run / runFiles::metrics);
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(metrics).rtrim(), '\n')) {
    const Settings record = parseSettings(line, runFiles::metrics);
    const auto number = [&](const char *field) {
      return isNull(record.at(field)) ? NAN : std::stod(printValue(record.at(field)));
    };
    outcome.losses.push_back(number("loss"));
    outcome.norms.push_back(number("grad_norm"));
  }
  if (!fs::exists(run / gradientsFile))
    throw RunError(
        concat("the first gradients on ", config.text("target.kind"), " are not finite"));
  const SafetensorsReader reader(run / gradientsFile);
  for (const auto &[name, tensor] : reader.tensors()) {
    std::vector<float> &values = outcome.gradients[name];
    values.resize(tensor.bytes.size() / sizeof(float));
    reader.read(name, values);
  }
  return outcome;
}

/// The banner's lines on the model and on what the target chose, and any warning.
void printChoices(llvm::StringRef banner, std::ostream &out) {
  bool shown = false;
  for (const llvm::StringRef line : llvm::split(banner, '\n')) {
    if (!line.starts_with(" "))
      shown = llvm::is_contained({"model", "dropout", "batch", "target", "precision", "launching",
                                  "repeating", "kernels", "warning:"},
                                 line.split(' ').first);
    if (shown)
      out << line.str() << "\n";
  }
}

/// In L2. It is absolute if nothing was expected.
template <typename Number>
double relativeError(llvm::ArrayRef<Number> actual, llvm::ArrayRef<Number> expected) {
  double error = 0, size = 0;
  for (auto [mine, theirs] : llvm::zip_equal(actual, expected)) {
    error += std::pow(mine - theirs, 2);
    size += std::pow(theirs, 2);
  }
  return std::sqrt(size > 0 ? error / size : error);
}

/// The bounds are those within which gptc matches transformers; see docs/profiling.md.
std::vector<Worst> compare(const Outcome &actual, const Outcome &expected, const Config &config,
                           const Target &target) {
  const bool tf32 = target.kind != TargetKind::Cpu && config.flag("train.tf32");
  const auto bound = [&](double fp32, double fp16, double bf16) {
    return target.precision == ElementType::BF16          ? bf16
           : target.precision == ElementType::F16 || tf32 ? fp16
                                                          : fp32;
  };
  Worst loss{"loss", bound(2e-6, 1e-3, 5e-3)}, norm{"gradient norm", bound(1e-4, 5e-3, 5e-2)};
  Worst gradient{"first gradient", bound(1e-4, 2e-2, 0.15)};
  for (int64_t step = 0; step < steps; ++step) {
    const std::string place = concat("step ", step + 1);
    loss.note(relativeError<double>(actual.losses.at(step), expected.losses.at(step)), place);
    norm.note(relativeError<double>(actual.norms.at(step), expected.norms.at(step)), place);
  }
  for (const auto &[name, values] : expected.gradients)
    gradient.note(relativeError<float>(actual.gradients.at(name), values), name);
  return {loss, norm, gradient};
}

bool usesTiles(const Config &config) {
  return !config.is("memory.tile_size", "auto") && !config.is("memory.tile_size", "off");
}

Config shrinkFamily(const Config &config, int64_t tensor) {
  const auto atMost = [&](const char *key, int64_t most) {
    return config.has(key) ? std::min(config.integer(key), most) : most;
  };
  const bool rotary = config.has("model.head_dim");
  const int64_t allHeads = config.integer("model.num_attention_heads");
  const bool grouped = rotary && config.integer("model.num_key_value_heads") < allHeads;
  const int64_t heads = std::min<int64_t>(allHeads, grouped && allHeads >= 4 ? 4 : 2);
  const int64_t width = rotary ? atMost("model.hidden_size", 128)
                               : config.integer("model.hidden_size") / allHeads * heads;
  // Where it can, the sequence ends in the middle of attention's second tile.
  const int64_t sequence = atMost("train.seq_len", 200);

  // A glob may name a layer that is no longer there.
  std::vector<std::string> changes{"model.from=null", "train.freeze=null",
                                   "data.ignore_token=null"};
  const auto set = [&](const char *key, auto value) { changes.push_back(concat(key, "=", value)); };
  set("model.num_hidden_layers", atMost("model.num_hidden_layers", 2));
  set("model.num_attention_heads", heads);
  set("model.hidden_size", width);
  set("model.intermediate_size", roundUp(atMost("model.intermediate_size", 256), tensor));
  // A long row of logits has a kernel of its own. The emulator would take too long over it, and
  // small tiles of its projection would be too many.
  const bool wholeVocabulary =
      config.is("target.kind", "cuda") && config.has("model.vocab_size") && !usesTiles(config);
  set("model.vocab_size", atMost("model.vocab_size", wholeVocabulary ? 1 << 18 : 509));
  set("model.max_position_embeddings", sequence);
  // With the usual small weights, attention is so even that its faults would hardly show.
  set("model.initializer_range", 1 / std::sqrt(width));
  if (rotary) {
    set("model.num_key_value_heads", grouped ? heads / 2 : heads);
    set("model.pad_token_id", config.has("model.pad_token_id") ? "0" : "null");
  }
  if (config.has("model.num_local_experts")) {
    // In 16 bits a close choice can fall the other way, so there every token takes every expert.
    const bool exact = config.is("target.kind", "cpu") ||
                       (config.is("train.precision", "fp32") && !config.flag("train.tf32"));
    const int64_t experts = atMost("model.num_local_experts", exact ? 8 : 3);
    set("model.num_local_experts", experts);
    set("model.num_experts_per_tok",
        exact ? atMost("model.num_experts_per_tok", experts) : experts);
    set("model.router_aux_loss_scope", "sequence");
  }
  set("train.seq_len", sequence);
  return config.withAssignments(changes);
}

} // namespace

Config shrink(const Config &config) {
  std::vector<std::string> changes{
      "model.from=null", "data.train=null", "debug.gradients=null", "data.validation=null",
      "data.test=null", "data.split=null", "train.epochs=null", "train.tokens=null",
      "train.max_minutes=null", "data.tokenizer=null", "data.ignore_token=null",
      "data.order=sequential", "optimizer.lr=1e-3", "optimizer.min_lr=null",
      "optimizer.schedule=constant", "optimizer.warmup_steps=0", "optimizer.delay_steps=0",
      "train.loss_scale.initial=256", "train.loss_scale.min=1", "memory.budget=null",
      // With the usual epsilon, Adam would turn the rounding of a tiny gradient into a whole step.
      "optimizer.eps=1e-5"};
  const auto set = [&](const char *key, auto value) { changes.push_back(concat(key, "=", value)); };
  // Two ranks along each axis that has several, as far as one machine has them.
  const int64_t local =
      std::min(config.integer("target.devices_per_node"), config.integer("target.devices"));
  const int64_t allTensor = config.integer("parallel.tensor");
  const int64_t tensor = std::min({allTensor, local, int64_t{2}});
  const int64_t data = std::clamp<int64_t>(
      std::min(config.integer("target.devices") / allTensor, local / tensor), 1, 2);
  set("target.devices", data * tensor);
  set("parallel.tensor", tensor);
  set("train.micro_batch", 2 / data);
  // A graph has its sizes written in.
  const Config small = config.has("model.graph") ? config : shrinkFamily(config, tensor);
  set("train.global_batch", batch);
  set("train.steps", steps);
  if (!config.is("memory.loss_chunk", "off"))
    set("memory.loss_chunk", 256);
  // Amounts that suit the whole model would do nothing to this one.
  if (config.is("memory.recompute", "selective"))
    set("memory.recompute_bytes",
        small.integer("train.seq_len") * small.integer("model.hidden_size") * 8);
  if (usesTiles(config))
    set("memory.tile_size", 32 << 10);
  return small.withAssignments(changes);
}

bool checkAgainstCpu(Config shrunken, std::ostream &out) {
  const ScratchFolder folder("gptc-check");
  OutputFile(folder / "tokens.bin").write(randomTokens(shrunken));
  shrunken.set("data.train", (folder / "tokens.bin").native());

  const Target target = resolveTarget(shrunken);
  const Outcome actual = train(shrunken, folder / "target");
  printChoices(actual.banner, out);
  const std::vector<std::string> unoptimized{
      "target.device=null", "target.kind=cpu", "train.precision=fp32",
      // A graph may mix a micro-batch's sequences.
      shrunken.has("model.graph")
          ? concat("train.micro_batch=", shrunken.integer("train.micro_batch"))
          : "train.micro_batch=1",
      "memory.loss_chunk=off", "memory.recompute_bytes=auto", "memory.recompute=none",
      "memory.offload=[]", "memory.tile_size=off", "compiler.fuse=false",
      "compiler.rematerialize=false", "compiler.fold_accumulation=false", "compiler.in_place=false",
      "compiler.reuse_memory=false", "debug.sanitize=false", "target.devices=1",
      "parallel.tensor=1"};
  out << std::flush;
  const Outcome expected = train(shrunken.withAssignments(unoptimized), folder / "cpu");

  out << "\nThe largest relative errors in " << steps
      << " steps, against the unoptimized CPU path in fp32:\n";
  bool passed = true;
  for (const Worst &worst : compare(actual, expected, shrunken, target)) {
    const bool acceptable = worst.error <= worst.allowed;
    passed &= acceptable;
    out << concat(std::left, std::setw(16), worst.quantity, std::scientific, std::setprecision(1),
                  worst.error, "  allowed ", worst.allowed,
                  acceptable ? "  ok      " : "  FAILED  ", worst.where, "\n");
  }
  out << (passed ? "the target agrees with the CPU\n" : "");
  return passed;
}

} // namespace gptc
