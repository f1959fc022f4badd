// Turns one piece of text into tokens.
#pragma once

#include "support/text/bpe/Definition.h"

#include <unordered_map>

namespace gptc::bpe {

/// Keeps a reference to the definition, which must outlive it.
class Merger {
public:
  explicit Merger(const Definition &definition);

  /// One thread's working state, with a fixed-size cache of recently encoded pieces.
  class Worker {
  public:
    explicit Worker(const Merger &merger) : merger(merger) {}

    void encode(std::string_view piece, std::vector<int32_t> &ids);

  private:
    /// A token in a doubly linked list. Its id is -1 once it has merged into its predecessor.
    struct Symbol {
      int32_t id, previous, next;
    };
    struct alignas(32) Memo {
      std::array<uint64_t, 2> key; ///< The piece's bytes, with its length in the last byte.
      std::array<int32_t, 4> ids;  ///< Padded with -1.
    };

    void merge(std::string_view piece, std::vector<int32_t> &ids);
    void append(int32_t id);
    void appendBytes(std::string_view piece);
    void appendCharacters(std::string_view piece, const SentencePiece &form);
    int32_t rankAt(int32_t position) const;
    void propose(int32_t position);

    const Merger &merger;
    std::vector<Symbol> symbols;
    std::vector<uint64_t> heap; ///< Candidate merges, each as rank << 32 | position.
    std::vector<Memo> memos;
    int64_t pieces = 0;
  };

private:
  /// The slot that holds the pair's rank, or the empty one where it would go.
  size_t slotOf(int32_t left, int32_t right) const;

  const Definition &definition;
  std::vector<int32_t> ranks; ///< Open addressing; -1 is empty.
  std::unordered_map<std::string_view, int32_t> wholeWords;
};

} // namespace gptc::bpe
