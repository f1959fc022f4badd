// Applies the mask and dropout to a thread's scores, in the tile layout of AttentionTiles.h.
#pragma once

#include "runtime/cuda/AttentionTiles.h"

namespace gptc::cuda {

template <typename Variant>
class MaskedHead : public AttentionHead<Variant> {
  using Head = AttentionHead<Variant>;
  using Head::inputs;

public:
  using Head::Head;
  using Head::indexOf;
  using Head::length;

  /// Loads the entry of `values` for each of this thread's queries in the tile at `position`.
  /// Queries past the end of the sequence get 0.
  template <Owner Own>
  GPTC_DEVICE Vector<float, Scores::side> perQuery(const float *values, int position) const {
    return makeVector<Scores::side>([&](int n) {
      const int query = position + queryRow<Own>(n);
      return query < length() ? loadScalar(values + indexOf(query)) : 0.0F;
    });
  }

  /// Returns the range of the visited tile's rows that can pair with this warp's own rows, given
  /// that no query sees a later key.
  template <Owner Own>
  GPTC_DEVICE Needed needed(int firstQuery, int firstKey) const {
    const int warpRow = Scores::firstRowOfWarp();
    const bool diagonal = firstQuery == firstKey;
    if constexpr (Own == Owner::Queries) {
      if (firstQuery + warpRow >= length())
        return {0, 0};
      return {0, diagonal ? warpRow + Scores::warpRows : attentionTile};
    } else {
      const int queries = (length() - firstQuery + 3) / 4 * 4;
      return {diagonal ? warpRow : 0, queries < attentionTile ? queries : attentionTile};
    }
  }

  /// Scales and caps the scores, and sets the masked scores to -∞.
  template <Owner Own>
  GPTC_DEVICE void scaleAndMask(Scores &scores, int firstQuery, int firstKey) const {
    Scores::forEach([&](int i, int j) {
      const int query = firstQuery + queryRow<Own>(Own == Owner::Queries ? i : j);
      const int key = firstKey + keyRow<Own>(Own == Owner::Queries ? j : i);
      const bool seen = !this->mask().hides(query, key) && query < length();
      scores.at[i][j] = seen ? cap(scores.at[i][j] * inputs.shape.scale) : -INFINITY;
    });
  }

  /// The derivative of the cap, from its result. That of a masked score is 0.
  GPTC_DEVICE float slopeAt(float capped) const {
    return Variant::softcap ? tanhSlope(capped / inputs.shape.softcap) : 1;
  }

  /// A bit for each of this thread's scores, set if dropout keeps it.
  template <Owner Own>
  GPTC_DEVICE uint32_t kept(int firstQuery, int firstKey) const {
    if (!inputs.randomKey)
      return ~0U;
    uint32_t bits = 0;
    GPTC_UNROLL_BY(1)
    for (int q = 0; q < Scores::side; ++q) {
      const uint64_t ofQuery = this->randomKeyOf(firstQuery + queryRow<Own>(q));
      GPTC_UNROLL
      for (int k = 0; k < Scores::side; ++k)
        if (uniform(ofQuery, firstKey + keyRow<Own>(k)) >= inputs.shape.dropout)
          bits |= Own == Owner::Queries ? bitOf(q, k) : bitOf(k, q);
    }
    return bits;
  }

  /// Zeroes the scores that are not `kept`, and scales up the rest.
  GPTC_DEVICE Scores drop(Scores scores, uint32_t kept) const {
    if (inputs.randomKey) {
      const float factor = 1 / (1 - inputs.shape.dropout);
      Scores::forEach([&](int i, int j) { scores.at[i][j] *= kept & bitOf(i, j) ? factor : 0.0F; });
    }
    return scores;
  }

private:
  GPTC_DEVICE float cap(float score) const {
    return Variant::softcap ? inputs.shape.softcap * tanhf(score / inputs.shape.softcap) : score;
  }

  template <Owner Own>
  static GPTC_DEVICE int queryRow(int n) {
    return Own == Owner::Queries ? Scores::ownRow(n) : Scores::otherRow(n);
  }
  template <Owner Own>
  static GPTC_DEVICE int keyRow(int n) {
    return Own == Owner::Keys ? Scores::ownRow(n) : Scores::otherRow(n);
  }
  static GPTC_DEVICE uint32_t bitOf(int i, int j) { return 1U << (i * Scores::side + j); }
};

} // namespace gptc::cuda
