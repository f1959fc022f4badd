gptc_compiler_library(gptc-transforms
  SOURCES
    AddUpdate.cpp Autodiff.cpp BuildEntryPoints.cpp BuildInit.cpp ConfigureKernels.cpp CountedTargets.cpp Decompose.cpp
    ExpandLoss.cpp ExpandOptimizer.cpp Fuse.cpp GatherParameters.cpp LowerPrecision.cpp
    MatchLoss.cpp Outline.cpp Overlap.cpp PackMemory.cpp Packing.cpp PadVocabulary.cpp Pipeline.cpp
    ReduceGradients.cpp Rematerialize.cpp ReuseInPlace.cpp Rewrites.cpp ScheduleStreams.cpp
    ShardState.cpp SplitSoftmax.cpp StageKernels.cpp TensorParallel.cpp Unroll.cpp VerifyMemory.cpp
    VerifyStreams.cpp
    Backpropagation.cpp FoldAdditions.cpp Freeze.cpp Head.cpp MetricStates.cpp NameProducts.cpp
    Offload.cpp OptimizeLongRows.cpp PlaceState.cpp Recompute.cpp SplitUpdate.cpp TileTokens.cpp
    TileWeights.cpp
    Outline/KernelBuilder.cpp Outline/KernelTable.cpp Outline/LaunchBuilder.cpp Outline/Layout.cpp
    Outline/LibraryCalls.cpp Outline/Placement.cpp
    TensorParallel/Forms.cpp TensorParallel/Propagation.cpp TensorParallel/Sharding.cpp
    TensorParallel/SplitNorm.cpp
  LINKS gptc-dialects gptc-support MLIRFuncDialect MLIRPass MLIRTransforms)
