// The manifest as JSON.
#include "support/Manifest.h"

#include "support/Json.h"

#include <nlohmann/json.hpp>

namespace gptc {

NLOHMANN_JSON_SERIALIZE_ENUM(ElementType, {{ElementType::F32, "f32"},
                                           {ElementType::BF16, "bf16"},
                                           {ElementType::F16, "f16"},
                                           {ElementType::I32, "i32"}})
NLOHMANN_JSON_SERIALIZE_ENUM(StateKind, {{StateKind::Parameter, "parameter"},
                                         {StateKind::Gradient, "gradient"},
                                         {StateKind::FirstMoment, "first_moment"},
                                         {StateKind::SecondMoment, "second_moment"},
                                         {StateKind::Input, "input"},
                                         {StateKind::Output, "output"},
                                         {StateKind::Counter, "counter"},
                                         {StateKind::Copy, "copy"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExternalTensor, name, rows, transposed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StateInfo, name, kind, parameter, type, shape, sliceOffset,
                                   storedShape, initializer, externals, buffer, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MemoryBreakdown, parameters, gradients, optimizer,
                                   inputsAndOutputs, scratch)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, microBatch, sequence, parameters, flopsPerToken,
                                   flopsPerTokenFullAttention, memory, choices, state,
                                   optionalPrefix, ignoredTensors)

std::string Manifest::toJson() const { return printJson(*this); }

Manifest Manifest::fromJson(std::string_view json) {
  return parseJson(json, "the manifest", JsonComments::Refused).get<Manifest>();
}

} // namespace gptc
