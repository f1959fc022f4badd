// What an executable knows about its own state. The code that loads and saves weights is driven by
// this manifest; nothing in the runtime knows about model families.
#pragma once

#include "support/contract/Mesh.h"
#include "support/contract/Nf4.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gptc {

/// A `Slot` is an optimizer slot: state kept per parameter, such as one of AdamW's moments. A
/// `Cache` holds one attention's keys and values during generation.
enum class StateKind { Parameter, Gradient, Slot, Input, Output, Counter, Copy, Cache };

/// A tensor in a weights file that holds `rows` consecutive rows of a parameter. The parameter is
/// the concatenation of its external tensors along the first dimension.
struct ExternalTensor {
  std::string name;
  int64_t rows = 0;
  bool transposed = false; ///< The file holds [columns, rows].
  bool scalar = false;     ///< Zero-dimensional in files, but one row here.
};

/// A rectangle of a state that one rank stores. The state is viewed as a matrix: its first
/// dimension by the product of the others.
struct StateBlock {
  int64_t row, rows, column, columns;
  /// The block's offset in the stored tensor, in elements. The block spans whole stored rows.
  int64_t storedOffset;
};

struct StateInfo {
  std::string name;
  StateKind kind = StateKind::Parameter;
  std::string parameter; ///< The parameter that a gradient, a slot or a 16-bit copy belongs to.
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;       ///< Global, without padding.
  std::vector<int64_t> storedShape; ///< A rank's part as stored: padding follows the real rows.
  /// The lengths of consecutive segments of `splitDimension` (0, or 1 for a matrix). Each segment
  /// is split equally along `splitAxes`. Empty if the state is not split.
  std::vector<int64_t> segments;
  int64_t splitDimension = 0;
  Axes splitAxes = Axes::None;
  Axes shardAxes = Axes::None; ///< Each split part is further sharded by rows along these axes.
  std::string initializer;     ///< "normal(0.02)", "uniform(0.1)", "constant(1)", or empty.
  std::vector<ExternalTensor> externals;
  bool host = false;       ///< Whether the state is in pinned host memory.
  int32_t buffer = 0;      ///< An index into `Program::buffers`.
  int64_t offset = 0;      ///< Bytes into that buffer.
  int64_t shardStride = 0; ///< Bytes added to `offset` per index along `shardAxes`.
  std::string slot = {};   ///< An optimizer slot's name, which also names its checkpoint files.
  bool frozen = false;
  /// Each stored row of a quantized matrix is an `Nf4Row`. Shapes and blocks still count weights.
  Quantization quantization = Quantization::None;

  /// The rows are first cut into one range for each rank along these axes, as experts are. The
  /// split and the shards are then of such a range.
  Axes rangeAxes = Axes::None;
  /// The stages of a pipeline that hold the state, in order. Empty if there is no pipeline.
  std::vector<int> stages = {};

  /// The blocks that `rank` stores, without padding.
  std::vector<StateBlock> blocksOf(const Mesh &mesh, int rank) const;
  /// The axes along which the ranks of a stage store the same elements.
  Axes replicaAxes() const { return otherAxes(splitAxes | shardAxes | rangeAxes | Axes::Pipeline); }
  /// Whether no earlier stage than that of `rank` holds the state, and that one does.
  bool startsInStageOf(const Mesh &mesh, int rank) const {
    return stages.empty() || stages.front() == mesh.stageOf(rank);
  }
  /// Whether no lower rank stores the same elements.
  bool isFirstHolder(const Mesh &mesh, int rank) const;
};

/// Describes all of a graph's `gpt.metric` ops that share a name. After the `last` entry point, the
/// output state `stateName()` has one row per op, which starts with that op's sums over the step.
struct MetricInfo {
  static constexpr int64_t maxElements = 1024;
  static constexpr std::string_view statePrefix = "metric.";

  std::string name;
  int64_t elements = 0; ///< 0 for a scalar.
  bool perTarget = false;

  std::string stateName() const { return std::string(statePrefix) + name; }
};

/// Whether a graph may call a metric or a slot so. Those names become parts of the names of states
/// and of files.
bool isPlainName(std::string_view name);
inline constexpr size_t longestPlainName = 64;
inline constexpr const char *plainNameRule = "up to 64 letters, digits and underscores";

/// The built-in fields of metrics.jsonl, whose names a graph's metrics may not use.
inline constexpr const char *standardFields[] = {
    // clang-format off
    "step", "epoch", "loss", "val_loss", "test_loss", "grad_norm", "lr", "loss_scale", "skipped",
    "tokens", "targets", "step_seconds", "data_wait_seconds", "communication_wait_seconds",
    "tokens_per_second", "tokens_per_second_per_device", "mfu", "mfu_full_attention",
    "device_bytes_used", "checkpoint_wait_seconds", "timestamp"
    // clang-format on
};

/// Bytes that a rank allocates, by use.
struct MemoryBreakdown {
  int64_t parameters = 0, gradients = 0, optimizer = 0, inputsAndOutputs = 0, scratch = 0;
  int64_t cache = 0; ///< The key-value cache.

  int64_t total() const {
    return parameters + gradients + optimizer + inputsAndOutputs + scratch + cache;
  }
};

/// How the tensors of weights files may differ from a model's.
struct FileNames {
  std::string optionalPrefix; ///< Some files leave it out of their names, as "transformer.".
  /// Tensors that are skipped, without that prefix; `*` matches one component.
  std::vector<std::string> ignored;
};

struct Manifest {
  int64_t microBatch = 0, sequence = 0;
  int64_t bytesSent = 0;  ///< By each rank, in one optimizer step.
  int64_t parameters = 0; ///< Without padding; tied weights count once.
  int64_t flopsPerToken = 0, flopsPerTokenFullAttention = 0;
  int64_t stepSeconds = 0; ///< An estimate, rounded down.
  MemoryBreakdown memory, hostMemory;
  /// The most host memory that a rank's copy for a background save takes, which is not pinned, and
  /// whether the budget has room for it.
  int64_t checkpointCopyBytes = 0;
  bool checkpointCopyFits = true;
  std::string plan; ///< The JSON that a run saves: the layout, its memory and its estimated time.
  /// The compiler's choices, for the banner: "loss: fused with the projection, 8 chunks of 512".
  std::vector<std::string> choices;
  std::vector<StateInfo> state;
  std::vector<MetricInfo> metrics;
  FileNames fileNames, teacherFileNames;

  /// "micro-batch 2 x accumulation 3 x 2 devices = 12 sequences x ..."
  std::string describeBatch(int64_t globalBatch, const Mesh &mesh) const;

  /// The distinct names of the optimizer slots.
  std::vector<std::string> slots() const;

  /// A manifest of the teacher's parameters alone, under the names that its own files have.
  Manifest ofTeacher() const;

  /// The manifest of stage `own`, with the parameters, gradients and slots of all `stages`. They
  /// are in the same order on every stage, and only a stage's own have a place in its arena.
  static Manifest join(std::vector<Manifest> stages, int own);

  std::string toJson() const;
  static Manifest fromJson(std::string_view json);
};

/// The states through which the runtime talks to every program. Scalars are f32.
namespace states {
/// Every new compiler-defined state must use this prefix. Any other name could collide with a
/// parameter in users' existing graphs.
inline constexpr const char *prefix = "gptc.";
/// The name prefix of the optimizer's scalar inputs; see OptimizerInputs.h.
inline constexpr const char *optimizerPrefix = "gptc.optimizer.";
/// The name prefix of the optimizer's slots, before the slot's name and the parameter's.
inline constexpr const char *slotPrefix = "gptc.slot.";
/// The name prefix of a teacher's parameters, which are frozen and never saved.
inline constexpr const char *teacherPrefix = "gptc.teacher.";
// Inputs. The name prefix of the batch inputs, each of which is [microBatch, sequence].
inline constexpr const char *batchPrefix = "gptc.batch.";
/// The name prefix of the batch inputs of the `logits` entry point, which are [1, sequence] and
/// include no targets.
inline constexpr const char *promptPrefix = "gptc.prompt.";
inline constexpr const char *tokens = "gptc.batch.tokens";
inline constexpr const char *targets = "gptc.batch.targets"; ///< A target of -1 is ignored.
inline constexpr const char *prompt = "gptc.prompt.tokens";
inline constexpr const char *prefillTokens = "gptc.prefill.tokens"; ///< i32 [1, chunk].
inline constexpr const char *decodeToken = "gptc.decode.token";     ///< i32 [1, 1].
/// The name prefix of each key-value cache that is a ring; see `CachedAttentionShape`.
inline constexpr const char *ringPrefix = "gptc.ring.";
inline constexpr const char *random = "random"; ///< i32 [5], a `RandomKey`.
/// i32 [1]. For `logits` and `decode`, the position of the token whose logits are made. For
/// `prefill`, the position of its first token.
inline constexpr const char *position = "position";
/// i32 [1]. How many tokens of `prefill` or `decode` are not padding. Exists only if some cache is
/// a recurrent state, which takes in each token once and cannot go back.
inline constexpr const char *newTokens = "gptc.new_tokens";
/// The i32 that holds a rank's index along an axis, if the program needs it.
inline constexpr std::pair<Axes, const char *> ranks[] = {{Axes::Tensor, "tensor_rank"},
                                                          {Axes::Context, "gptc.context_rank"},
                                                          {Axes::Expert, "gptc.expert_rank"}};
/// What the loss is divided by: the global batch's counted targets, or its preference pairs.
inline constexpr const char *targetCount = "target_count";
/// The number of tokens in the global batch. Exists only if a metric contributes to the loss.
inline constexpr const char *tokenCount = "token_count";
inline constexpr const char *clip = "clip"; ///< 0 is off.
/// If it is 1, `last` overwrites each trained parameter with its gradient.
inline constexpr const char *exposeGradients = "gptc.expose_gradients";
// Outputs.
inline constexpr const char *stepLoss = "step_loss"; ///< After `last`: summed over the step.
inline constexpr const char *gradNorm = "grad_norm"; ///< After `last`: before clipping.
inline constexpr const char *evalLoss = "eval_loss"; ///< After `eval`: summed over the call.
/// After `eval`, for preference pairs: [microBatch, 2 × the pairs that a row can hold, 1]. The
/// summed log-probabilities of a row's chosen answers, and then of its rejected ones.
inline constexpr const char *answerLogProbs = "gptc.answer_log_probs";
/// After `count_targets`, in a program that has it: summed over the call.
inline constexpr const char *countedTargets = "gptc.counted_targets";
/// After `logits` or `decode`: [1, vocabulary].
inline constexpr const char *nextLogits = "next_logits";
// Only in fp16. `init` zeroes the scale, so the runtime sets it afterwards; `last` then adapts it.
// A step was skipped if its gradient's norm, which is reported unscaled, is not finite.
inline constexpr const char *lossScale = "loss_scale";
/// Steps since the last overflow, or since the loss scale last doubled.
inline constexpr const char *cleanSteps = "clean_steps";
/// Overflows since the loss scale last doubled.
inline constexpr const char *overflows = "overflows";
inline constexpr const char *scaleWindow = "scale_window";         ///< An input.
inline constexpr const char *scaleHysteresis = "scale_hysteresis"; ///< An input.
inline constexpr const char *scaleMin = "scale_min";               ///< An input.
/// After `last`: the loss scale that the step used.
inline constexpr const char *stepLossScale = "step_loss_scale";
} // namespace states

/// Entry points share one namespace with states, so new ones take `states::prefix` too.
namespace entries {
inline constexpr const char *init = "init";
inline constexpr const char *micro = "micro";
inline constexpr const char *last = "last";
inline constexpr const char *eval = "eval";
inline constexpr const char *logits = "logits";
inline constexpr const char *refresh = "refresh";
inline constexpr const char *countTargets = "gptc.count_targets";
inline constexpr const char *prefill = "gptc.prefill";
inline constexpr const char *decode = "gptc.decode";
} // namespace entries

/// Part of the line of `Manifest::choices` that says why a graph cannot have a key-value cache.
inline constexpr const char *noCacheNote = "no key-value cache";

/// Whether the compiler may give this name to a state or an entry point of its own.
bool isReservedStateName(std::string_view name);

} // namespace gptc
