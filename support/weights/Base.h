// A run with LoRA or quantized weights saves only what its base model cannot give. This is its
// record of the rest. docs/guide/checkpoints.md gives the format.
#pragma once

#include "support/contract/Nf4.h"
#include "support/tensors/TensorFiles.h"

#include <nlohmann/json_fwd.hpp>

namespace gptc {

/// Failures throw `InputError`.
struct Base {
  /// The key of the record in the final weights' metadata. It sorts after the seal's key, since a
  /// seal must be near the start of its file.
  static constexpr const char *metadataKey = "shared_base";

  struct FrozenTensor {
    std::string source; ///< Its name in the base. Empty if the run saves the tensor itself.
    bool transposed = false, adapted = false;
    Quantization quantization = Quantization::None;
  };

  static Base fromJson(const nlohmann::json &json, const std::filesystem::path &origin);
  nlohmann::json toJson() const;

  /// Records the place of the base, for the run in the folder `run`.
  void setPath(const std::filesystem::path &place, const std::filesystem::path &run);
  /// Whether the base is a copy in the run's own folder.
  bool isCopy() const;
  bool gives(const std::string &tensor) const;
  bool hasAdapters() const;
  /// Maps each tensor that the base gives to its name there.
  std::map<std::string, std::string> sources() const;

  /// The weights that the run's program holds: those that it `saved`, and those that the base has
  /// `given`, rounded to NF4 where the program rounds them.
  TensorFiles complete(TensorFiles saved, const TensorFiles &given) const;
  /// Turns the result of `complete` into the weights of a model without adapters or quantization.
  TensorFiles merge(const TensorFiles &weights) const;

  std::filesystem::path path;         ///< Empty if the run started from random weights.
  std::filesystem::path relativePath; ///< From the run's folder.
  std::string hubName;                ///< "org/name@commit", or empty.
  std::string fingerprint;            ///< `TensorFiles::wholeFingerprint` of what the base gives.
  double loraScale = 0;
  std::map<std::string, FrozenTensor> frozen;
};

} // namespace gptc
