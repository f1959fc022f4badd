# oneDNN's own CMake package insists on OpenCL headers that the CPU engine does not need.
find_path(GPTC_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(GPTC_DNNL_LIBRARY dnnl REQUIRED)

gptc_runtime_library(gptc-cpu
  SOURCES AttentionKernel.cpp CpuDevice.cpp GroupedMatmul.cpp GroupedSum.cpp Limits.cpp Matmul.cpp
    MatmulTile.cpp MatmulTiling.cpp RowKernel.cpp Scatter.cpp Sort.cpp Threads.cpp
  USES gptc-support
  LINKS ${GPTC_DNNL_LIBRARY} -l:libgomp.so.1)
foreach(library gptc-cpu gptc-cpu-sanitized)
  target_include_directories(${library} SYSTEM PRIVATE ${GPTC_DNNL_INCLUDE_DIR})
endforeach()

if(MPI_CXX_FOUND)
  gptc_runtime_library(gptc-mpi SOURCES Mpi.cpp MpiSegment.cpp USES gptc-support LINKS MPI::MPI_CXX)
endif()
