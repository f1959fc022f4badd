gptc_compiler_library(gptc-dialects
  SOURCES
    Gpt/ActivationOps.cpp Gpt/AttentionOps.cpp Gpt/Dialect.cpp Gpt/DimensionRule.cpp
    Gpt/ExpertOps.cpp Gpt/Expr.cpp Gpt/FormulaOps.cpp Gpt/Forward.cpp Gpt/Fp8Ops.cpp
    Gpt/FunctionOps.cpp Gpt/Layers.cpp Gpt/LinearOps.cpp Gpt/LossOps.cpp Gpt/Mesh.cpp Gpt/Nf4Ops.cpp
    Gpt/NormOps.cpp Gpt/Origin.cpp Gpt/PrimitiveOps.cpp Gpt/RecurrentOps.cpp
    Gpt/RotaryOps.cpp Gpt/Softmax.cpp Gpt/StateOps.cpp Gpt/StructureOps.cpp
    Exec/Buffers.cpp Exec/Dialect.cpp Exec/GeneratedKernel.cpp Exec/LibraryKernels.cpp
    Exec/RecurrentKernels.cpp
  LINKS MLIRArithDialect MLIRMathDialect MLIRFunctionInterfaces MLIRIR)
