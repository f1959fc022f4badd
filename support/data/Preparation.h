// Has the Python package convert what gptc does not read itself: conversations, tables and
// compressed files. The results are kept in the token cache.
#pragma once

#include "support/data/Selection.h"
#include "support/tensors/Safetensors.h"
#include "support/weights/ChatTokenizer.h"

namespace gptc {

/// Failures throw `InputError` and `RunError`.
struct Preparation {
  /// `run` is the folder of a resumed run, whose tokenizer serves if `model.from` is gone.
  static Preparation from(const Config &config, const std::filesystem::path &run = {});

  /// Whether `file`, in the format `Text` or `Conversations`, holds conversations.
  bool holdsConversations(const std::filesystem::path &file) const;
  /// Whether the first file of these entries does.
  bool holdsConversations(std::span<const DataEntry> entries) const;
  /// Whether the conversations in `file` are preference pairs.
  bool holdsPairs(const std::filesystem::path &file) const;

  /// The file itself if gptc reads it as text, and otherwise a converted copy.
  std::filesystem::path readableText(const std::filesystem::path &file) const;
  /// Writes a `ConversationFile`, and returns its number of records.
  int64_t writeConversations(const std::filesystem::path &file, const std::filesystem::path &output,
                             const TensorMetadata &metadata = {}) const;

  /// Replaces each entry's files with ones that gptc reads. All entries must be text and token
  /// files, or all must be conversations, as the first file is.
  std::vector<DataEntry> prepare(std::vector<DataEntry> entries) const;
  /// Likewise, where the first training file decides for all three sets.
  DataSelection prepare(DataSelection data) const;

  std::optional<bool> isChat; ///< None if the first record is to decide.
  std::string field, trainOn;
  std::optional<ChatTokenizer> tokenizer;
  bool prefersText = false; ///< Whether a record that has both a text and a conversation is a text.
  std::optional<bool> isPairs = {}; ///< None if the first record is to decide.
};

/// If the training data is conversations, sets `data.format`, and `data.mask_documents` unless it
/// has been set. Preference pairs also choose DPO. Throws `InputError` and `RunError`.
void resolveDataFormat(Config &config, const std::filesystem::path &run = {});
/// Does that for data that is known to be conversations.
void adoptConversations(Config &config);

} // namespace gptc
