// One tile of a product, on one thread, by oneDNN's sgemm.
#pragma once

#include "runtime/cpu/MatmulTiling.h"

#include <atomic>
#include <string>

namespace gptc::cpu {

struct MatmulOperands {
  const float *a, *b;
  const float *bias; ///< Read only if the shape has one.
  float *c;
};

/// Shared by the tasks of a launch. They must not throw, so it keeps a failure for `check`.
class TileMultiplier {
public:
  /// What of the tile lies past C's last row or column is left out.
  void multiply(const MatmulShape &shape, const MatmulOperands &operands, MatmulTile tile);
  /// Throws `RunError` if any tile has failed.
  void check(const MatmulShape &shape) const;

  static std::string describe();

private:
  std::atomic<int> failure = 0; ///< oneDNN's status.
};

} // namespace gptc::cpu
