// The names of the files that a run leaves in its folder.
#pragma once

namespace gptc::runFiles {

inline constexpr const char *config = "run.json";    ///< `Config::toJson`
inline constexpr const char *plan = "plan.json";     ///< `Manifest::plan`
inline constexpr const char *banner = "banner.json"; ///< `Banner::toJson`
inline constexpr const char *metrics = "metrics.jsonl";
inline constexpr const char *weights = "model.safetensors"; ///< Only a finished run has it.
/// Replaces `weights` in a model that was saved in several files.
inline constexpr const char *weightsIndex = "model.safetensors.index.json";
/// The frozen tensors of a LoRA or quantized run whose `model.from` is another run.
inline constexpr const char *base = "base.safetensors";
inline constexpr const char *tokenizer = "vocabulary.json"; ///< For `char` and `byte`.
inline constexpr const char *tokenizerFolder = "tokenizer"; ///< For other tokenizers.
inline constexpr const char *choices = "algorithms.json";   ///< `KernelChoices`, under CUDA.
inline constexpr const char *references = "references.bin"; ///< `ReferenceLogProbs`, for DPO.
inline constexpr const char *checkpoints = "checkpoints";
inline constexpr const char *generation = "generation_config.json"; ///< From `model.from`.
inline constexpr const char *source = "source_model";               ///< `model.from`'s other files.
inline constexpr const char *lock = ".lock";
inline constexpr const char *all[] = {
    config,  plan,        banner,     metrics, weights, tokenizer, tokenizerFolder,
    choices, checkpoints, generation, source,  lock,    base,      references};

} // namespace gptc::runFiles
