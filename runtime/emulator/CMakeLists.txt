# Defines the functions of cudart and cublasLt that gptc-cuda calls, so it is linked after that
# library and instead of NVIDIA's.
gptc_runtime_library(gptc-emulator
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
  USES gptc-support
  LINKS gptc-cuda-headers Boost::context)

foreach(library gptc-emulator gptc-emulator-sanitized)
  target_compile_definitions(${library} INTERFACE GPTC_EMULATED)
endforeach()
