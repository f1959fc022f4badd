// Merges the pair of lowest rank, leftmost first, until none is left. A heap keeps that within
// n log n for a piece of any length.
#include "support/text/bpe/Merger.h"

#include "support/base/Random.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <utility>

namespace gptc::bpe {

Merger::Merger(const Definition &definition)
    : definition(definition), ranks(std::bit_ceil(4 * definition.merges.size() + 1), -1) {
  for (int32_t rank = 0; const Merge &merge : definition.merges)
    ranks[slotOf(merge.left, merge.right)] = rank++;
  wholeWords.reserve(definition.wholeWords.size());
  for (const int32_t id : definition.wholeWords)
    wholeWords.emplace(definition.bytesOf[id], id);
}

size_t Merger::slotOf(int32_t left, int32_t right) const {
  for (size_t slot = mix64(static_cast<uint64_t>(left) << 32 | right);; ++slot) {
    slot &= ranks.size() - 1;
    if (ranks[slot] < 0)
      return slot;
    if (const Merge &merge = definition.merges[ranks[slot]];
        merge.left == left && merge.right == right)
      return slot;
  }
}

void Merger::Worker::encode(std::string_view piece, std::vector<int32_t> &ids) {
  // Start caching only after many pieces: a short prompt would not repay allocating the table.
  constexpr int64_t memoCount = 1 << 17, memosFrom = 4096;
  std::array<char, sizeof(Memo::key)> bytes{};
  if (piece.size() >= bytes.size() || ++pieces < memosFrom)
    return merge(piece, ids);
  if (memos.empty())
    memos.resize(memoCount);
  std::memcpy(bytes.data(), piece.data(), piece.size());
  bytes.back() = static_cast<char>(piece.size());
  const auto key = std::bit_cast<decltype(Memo::key)>(bytes);
  Memo &memo = memos[mix64(key[0] + key[1] * 0x9E3779B97F4A7C15) % memoCount];
  if (memo.key[0] == key[0] && memo.key[1] == key[1]) {
    for (size_t i = 0; i < memo.ids.size() && memo.ids[i] >= 0; ++i)
      ids.push_back(memo.ids[i]);
    return;
  }
  const int64_t first = std::ssize(ids);
  merge(piece, ids);
  if (std::ssize(ids) - first <= std::ssize(memo.ids)) {
    memo = {key, {-1, -1, -1, -1}};
    std::copy(ids.begin() + first, ids.end(), memo.ids.begin());
  }
}

int32_t Merger::Worker::rankAt(int32_t position) const {
  const Symbol &symbol = symbols[position];
  if (symbol.id < 0 || symbol.next == std::ssize(symbols))
    return -1;
  return merger.ranks[merger.slotOf(symbol.id, symbols[symbol.next].id)];
}

void Merger::Worker::propose(int32_t position) {
  if (const int32_t rank = rankAt(position); rank >= 0) {
    heap.push_back(static_cast<uint64_t>(rank) << 32 | position);
    std::ranges::push_heap(heap, std::greater());
  }
}

void Merger::Worker::append(int32_t id) {
  const auto position = static_cast<int32_t>(symbols.size());
  symbols.push_back({id, position - 1, position + 1});
}

void Merger::Worker::appendBytes(std::string_view piece) {
  const Definition &definition = merger.definition;
  bool afterUnknown = false;
  for (const char byte : piece) {
    const int32_t id = definition.idOfByte[static_cast<unsigned char>(byte)];
    if (id >= 0 || (definition.unknown >= 0 && !(afterUnknown && definition.fusesUnknown)))
      append(id >= 0 ? id : definition.unknown);
    afterUnknown = id < 0;
  }
}

// As in the tokenizers library, an unknown token waits for the next character of the vocabulary,
// so fallback bytes overtake it.
void Merger::Worker::appendCharacters(std::string_view piece, const SentencePiece &form) {
  const Definition &definition = merger.definition;
  const auto idOfByte = [&](unsigned char byte) { return definition.idOfByte[byte]; };
  bool waiting = false;
  const auto release = [&] {
    if (std::exchange(waiting, false))
      append(definition.unknown);
  };
  while (!piece.empty()) {
    std::string_view bytes = piece;
    const char32_t point = takeValidCodePoint(piece);
    bytes.remove_suffix(piece.size());
    if (const int32_t id = form.idOf(point); id >= 0) {
      release();
      append(id);
    } else if (std::ranges::all_of(bytes, [&](char byte) { return idOfByte(byte) >= 0; })) {
      for (const char byte : bytes)
        append(idOfByte(byte));
    } else {
      if (!definition.fusesUnknown)
        release();
      waiting = definition.unknown >= 0;
    }
  }
  release();
}

void Merger::Worker::merge(std::string_view piece, std::vector<int32_t> &ids) {
  const Definition &definition = merger.definition;
  if (const auto whole = merger.wholeWords.find(piece); whole != merger.wholeWords.end())
    return ids.push_back(whole->second);

  symbols.clear();
  if (definition.sentencePiece)
    appendCharacters(piece, *definition.sentencePiece);
  else
    appendBytes(piece);
  const auto count = static_cast<int32_t>(symbols.size());
  for (int32_t position = 0; position < count; ++position)
    propose(position);

  while (!heap.empty()) {
    std::ranges::pop_heap(heap, std::greater());
    const auto rank = static_cast<int32_t>(heap.back() >> 32);
    const auto position = static_cast<int32_t>(heap.back());
    heap.pop_back();
    Symbol &symbol = symbols[position];
    const Merge &merge = definition.merges[rank];
    if (symbol.id != merge.left || symbol.next == count || symbols[symbol.next].id != merge.right)
      continue; // Stale entry: one of the two symbols has merged since.
    symbol.id = merge.result;
    symbols[symbol.next].id = -1;
    symbol.next = symbols[symbol.next].next;
    if (symbol.next < count)
      symbols[symbol.next].previous = position;
    if (symbol.previous >= 0)
      propose(symbol.previous);
    propose(position);
  }
  for (int32_t position = 0; position < count; position = symbols[position].next)
    ids.push_back(symbols[position].id);
}

} // namespace gptc::bpe
