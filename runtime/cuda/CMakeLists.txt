add_library(gptc-cuda-headers INTERFACE)
target_include_directories(gptc-cuda-headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# Host code only. An executable links it with cudart and cublasLt, or with gptc-emulator.
gptc_runtime_library(gptc-cuda
  SOURCES
    Attention.cpp
    CachedAttention.cpp
    CudaDevice.cpp
    CudaOffloader.cpp
    Dequantize.cpp
    FusedMatmul.cpp
    GroupedMatmul.cpp
    GroupedSum.cpp
    Handles.cpp
    LibraryAttention.cpp
    Matmul.cpp
    MatmulProblem.cpp
    PersistentGrouped.cpp
    Placement.cpp
    Quantize.cpp
    Recurrent.cpp
    RowKernel.cpp
    Scatter.cpp
    SideStreams.cpp
    Sort.cpp
    SplitAttention.cpp
    Transfer.cpp
    TrialOperands.cpp
    UploadRing.cpp
    Waiter.cpp
  USES gptc-core
  LINKS gptc-cuda-headers ${CMAKE_DL_LIBS})

# For programs with host kernels. It takes what they need of the CPU's runtime.
gptc_runtime_library(gptc-host
  SOURCES HostKernel.cpp ../cpu/RowKernel.cpp ../cpu/RowSums.cpp ../cpu/Threads.cpp
  USES gptc-cuda)

if(GPTC_NCCL_FOUND)
  add_library(gptc-nccl-headers INTERFACE)
  target_include_directories(gptc-nccl-headers SYSTEM INTERFACE ${GPTC_NCCL_INCLUDE_DIR})

  # For programs with several devices, which link it with NCCL, or with gptc-emulator.
  gptc_runtime_library(gptc-nccl
    SOURCES
      NcclCommunicator.cpp
      NcclGroups.cpp
      NcclSettings.cpp
    USES gptc-cuda
    LINKS gptc-nccl-headers)
endif()

if(GPTC_CUDNN_FOUND)
  add_subdirectory(cudnn)
endif()
