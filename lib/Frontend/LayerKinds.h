// What differs between the layers of one model.
#pragma once

#include "support/config/CompileConfig.h"

namespace gptc {

struct LayerKind {
  enum class Positions { Rotary, LocalRotary, None };

  bool linear = false; ///< Linear attention takes the place of softmax attention.
  int64_t window = 0;  ///< 0 if the layer has none, or one that hides nothing.
  Positions positions = Positions::Rotary;
  bool experts = false;

  bool operator==(const LayerKind &) const = default;
};

struct LayerKinds {
  /// Without `model.layer_types`, one layer in `fullEvery` has full attention, if that is not 0.
  /// With `localFrequencies`, the other layers have a rotary table of their own.
  LayerKinds(CompileConfig config, int64_t fullEvery, bool localFrequencies);

  std::vector<LayerKind> distinct; ///< In the order in which they first appear.
  std::vector<int64_t> ofLayers;   ///< Indices into `distinct`.
  int64_t layersWithExperts = 0;
};

} // namespace gptc
