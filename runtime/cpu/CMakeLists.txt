gptc_runtime_library(gptc-cpu HOT
  SOURCES AttentionKernel.cpp CachedAttentionKernel.cpp CpuDevice.cpp Dequantize.cpp
    FusedMatmulKernel.cpp GroupedMatmul.cpp GroupedSum.cpp Limits.cpp MatmulKernel.cpp
    MatmulTiling.cpp RecurrentKernels.cpp RowKernel.cpp RowSums.cpp Scatter.cpp Sort.cpp
    Threads.cpp
  USES gptc-core)

if(MPI_CXX_FOUND)
  gptc_runtime_library(gptc-mpi SOURCES Mpi.cpp MpiMessages.cpp MpiSegment.cpp USES gptc-core LINKS MPI::MPI_CXX)
endif()
