// A checkpoint: a folder of tensors in global coordinates, and an index with each file's size and
// checksum. docs/guide/checkpoints.md gives the format.
#pragma once

#include "support/base/Error.h"
#include "support/weights/Base.h"

#include <optional>

namespace gptc {

/// How far a run has come.
struct Position {
  int64_t steps = 0;
  int64_t updates = 0; ///< Steps that changed the weights. The schedule and Adam count these.
  int64_t samples = 0; ///< The next place in the stream of training samples.
  int64_t tokens = 0;
};

/// Maps a key that names files, such as `data.train`, to a hash of their contents.
using Fingerprints = std::map<std::string, std::string>;

/// The checkpoint may be intact, but has a newer format version.
class NewerCheckpoint : public InputError {
public:
  using InputError::InputError;
};

struct Checkpoint {
  static constexpr const char *indexName = "checkpoint.json";
  /// The format's version, without a `base` and with one.
  static constexpr int64_t wholeVersion = 1, newestVersion = 2;

  /// The name of the weights' tensor set. There is one more set per optimizer slot. Each set uses
  /// the weights' tensor names, and has its own files.
  static constexpr const char *weights = "weights";
  static std::string shardName(const std::string &set, int rank);

  struct File {
    int64_t bytes = 0;
    uint32_t crc32c = 0;

    /// Reads the whole file. Throws `InputError`.
    static File of(const std::filesystem::path &path);
    bool operator==(const File &) const = default;
  };

  /// Reads and checks the index alone. Throws `InputError`.
  static Checkpoint open(const std::filesystem::path &folder);
  std::string index() const;

  /// How much of a checkpoint to verify. Each level includes the earlier ones.
  enum class Part { Description, Weights, Slots };
  /// Checks every `shares`-th file, from number `share` on. Throws `InputError`.
  void verify(Part upTo, int share = 0, int shares = 1) const;
  /// Throws `InputError`.
  TensorFiles tensors(const std::string &set) const;

  std::filesystem::path folder;
  Position position;
  std::map<std::string, double> lossScale; ///< The loss scaler's state, when training in fp16.
  std::optional<double> validationLoss;    ///< Only the best weights have it.
  Fingerprints fingerprints;
  std::optional<Base> base;
  std::map<std::string, TensorShapes> shapes; ///< By tensor set.
  std::map<std::string, File> files;
};

} // namespace gptc
