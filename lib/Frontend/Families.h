// The builder of each model family.
#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "support/config/CompileConfig.h"

namespace gptc {

/// Adds the family's parameters and `@forward` to an empty module.
using FamilyBuilder = void(mlir::ModuleOp module, CompileConfig config);

FamilyBuilder buildGpt2, buildGptNeoX;
FamilyBuilder buildLlama, buildPhi3, buildQwen2, buildQwen3, buildOlmo2, buildOlmo3, buildGemma2,
    buildGemma3;
FamilyBuilder buildQwen3Moe, buildGptOss, buildDeepseekV3;
FamilyBuilder buildQwen35;

} // namespace gptc
