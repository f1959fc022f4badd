gptc_embed(Optimizer/AdamW.mlir adamW)
gptc_compiler_library(gptc-transforms
  SOURCES
    Pipeline.cpp
    Autodiff/Autodiff.cpp
    Fp8/LowerToFp8.cpp Fp8/Magnitudes.cpp
    Fusion/Decompose.cpp Fusion/FoldAdditions.cpp Fusion/Fuse.cpp Fusion/FuseEpilogues.cpp
    Generation/BuildGeneration.cpp Generation/DeclareCaches.cpp Generation/PositionCuts.cpp
    Graph/AddAdapters.cpp Graph/BuildEntryPoints.cpp Graph/BuildInit.cpp Graph/ChooseAdapters.cpp
    Graph/ChooseQuantized.cpp Graph/CountedTargets.cpp Graph/Freeze.cpp
    Graph/LowerPrecision.cpp Graph/NameProducts.cpp Graph/PadVocabulary.cpp Graph/Unroll.cpp
    Loss/Divergence.cpp Loss/ExpandLoss.cpp Loss/MatchLoss.cpp Loss/TransformedLogits.cpp
    Loss/UnnormalizedSoftmax.cpp
    Memory/Offload.cpp Memory/PackMemory.cpp Memory/PackWeights.cpp
    Memory/PlaceState.cpp Memory/Recompute.cpp Memory/RecomputeLayers.cpp
    Memory/Rematerialize.cpp Memory/ReuseInPlace.cpp Memory/TileHeads.cpp Memory/TileTokens.cpp
    Memory/VerifyMemory.cpp
    Optimizer/AddUpdate.cpp Optimizer/BalancedBiases.cpp Optimizer/ChooseMatrices.cpp
    Optimizer/ExpandOptimizer.cpp Optimizer/GroupParameters.cpp Optimizer/Orthogonalize.cpp
    Optimizer/Optimizers.cpp Optimizer/SplitUpdate.cpp Optimizer/UpdateGroups.cpp
    Outline/KernelBuilder.cpp Outline/KernelTable.cpp Outline/LaunchBuilder.cpp Outline/Layout.cpp
    Outline/LibraryCalls.cpp Outline/Outline.cpp Outline/Placement.cpp
    Schedule/ConfigureKernels.cpp Schedule/OptimizeLongRows.cpp Schedule/ScheduleStreams.cpp
    Schedule/StageKernels.cpp Schedule/VerifyStreams.cpp
    Sharding/ContextParallel.cpp Sharding/ExchangeHeads.cpp Sharding/ExpertParallel.cpp
    Sharding/Forms.cpp Sharding/GatherParameters.cpp Sharding/LocalProgram.cpp Sharding/Propagation.cpp
    Sharding/ReduceGradients.cpp Sharding/ShardState.cpp Sharding/Sharding.cpp
    Sharding/SplitNorm.cpp Sharding/TensorParallel.cpp Sharding/TileWeights.cpp
    Stages/Balance.cpp Stages/DeferWeightGradients.cpp Stages/JoinStages.cpp
    Stages/SchedulePipeline.cpp Stages/Segments.cpp Stages/ShareKernels.cpp Stages/SplitStages.cpp
    Stages/VerifyPipeline.cpp
    Utils/Backpropagation.cpp Utils/Head.cpp Utils/MetricStates.cpp Utils/ParameterGlobs.cpp
    Utils/Projections.cpp Utils/Rewrites.cpp Utils/SplitSoftmax.cpp
  LINKS gptc-analysis MLIRParser MLIRPass MLIRTransforms)
