if(GPTC_NCCL_FOUND)
  set(nccl_sources Collectives.cpp Messages.cpp Nccl.cpp Peers.cpp)
  set(nccl_headers gptc-nccl-headers)
endif()

# Defines the functions of cudart, cublasLt and NCCL that gptc-cuda and gptc-nccl call, so it is
# linked after those libraries and instead of NVIDIA's.
gptc_runtime_library(gptc-emulator HOT
  SOURCES
    BlasDescriptors.cpp
    BlasMatmul.cpp
    Block.cpp
    Capture.cpp
    CudaRuntime.cpp
    Fiber.cpp
    Gemm.cpp
    Grid.cpp
    Memory.cpp
    Streams.cpp
    TensorCores.cpp
    ${nccl_sources}
  USES gptc-support
  LINKS gptc-cuda-headers ${nccl_headers} Boost::context)

foreach(library gptc-emulator gptc-emulator-sanitized)
  target_compile_definitions(${library} INTERFACE GPTC_EMULATED)
endforeach()
