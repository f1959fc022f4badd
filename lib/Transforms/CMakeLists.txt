gptc_compiler_library(gptc-transforms
  SOURCES
    AddUpdate.cpp Autodiff.cpp BuildEntryPoints.cpp BuildInit.cpp ConfigureKernels.cpp Decompose.cpp
    ExpandLoss.cpp ExpandOptimizer.cpp Fuse.cpp LowerPrecision.cpp MatchLoss.cpp
    Outline.cpp PackMemory.cpp Packing.cpp
    PadVocabulary.cpp Pipeline.cpp Rematerialize.cpp
    ReuseInPlace.cpp Rewrites.cpp StageKernels.cpp Unroll.cpp
    VerifyMemory.cpp
    Outline/KernelBuilder.cpp Outline/KernelTable.cpp Outline/Launcher.cpp Outline/Layout.cpp
    Outline/LibraryCalls.cpp Outline/Placement.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRPass MLIRTransforms)
