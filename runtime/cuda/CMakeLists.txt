add_library(gptc-cuda-headers INTERFACE)
target_include_directories(gptc-cuda-headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# Host code only. An executable links it with cudart and cublasLt, or with gptc-emulator.
gptc_runtime_library(gptc-cuda
  SOURCES
    Attention.cpp
    AttentionTrial.cpp
    CudaDevice.cpp
    Handles.cpp
    LibraryAttention.cpp
    Matmul.cpp
    MatmulProblem.cpp
    RowKernel.cpp
    Scatter.cpp
    UploadRing.cpp
  USES gptc-support
  LINKS gptc-cuda-headers ${CMAKE_DL_LIBS})
