# The CMakeLists.txt of a folder written by `gptc compile --emit source`. It builds bin/NAME for each
# file in programs/:
#
#   cmake -S . -B build && cmake --build build --parallel && build/bin/train --out RUN
#
# CUDA programs need a CUDA toolkit, and CPU programs oneDNN. They use cuDNN if
# cmake/NvidiaLibraries.cmake finds it. third_party/ holds other projects' headers, under their
# own licences.
cmake_minimum_required(VERSION 3.22)
project(gptc-program LANGUAGES CXX)

include(cmake/Runtime.cmake)
include(cmake/Defaults.cmake)
option(GPTC_EMULATED "Run CUDA programs on the CPU; needs Boost.Context" ${GPTC_EMULATED_DEFAULT})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
target_include_directories(nlohmann_json::nlohmann_json INTERFACE third_party)
add_subdirectory(support)
add_subdirectory(runtime/train)

file(GLOB programs CONFIGURE_DEPENDS programs/*.cu programs/*.cpp)
if(NOT programs MATCHES "\\.cu(;|$)")
  add_subdirectory(runtime/cpu)
  set(libraries gptc-cpu)
  set(flags -march=native -ffp-contract=fast)
elseif(GPTC_EMULATED)
  find_package(CUDAToolkit 12 REQUIRED)
  find_package(Boost 1.71 REQUIRED COMPONENTS context)
  add_subdirectory(runtime/cuda)
  add_subdirectory(runtime/emulator)
  set_source_files_properties(${programs} PROPERTIES LANGUAGE CXX)
  set(libraries gptc-cuda gptc-emulator)
  set(flags -O1)
  if(GPTC_ARCHITECTURE_DEFAULT)
    list(APPEND flags -DGPTC_EMULATED_SM=${GPTC_ARCHITECTURE_DEFAULT})
  endif()
else()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    # The configured device's, else this machine's GPU's, else the oldest with bf16 tensor cores.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE capability ERROR_QUIET)
    if(GPTC_ARCHITECTURE_DEFAULT)
      set(CMAKE_CUDA_ARCHITECTURES ${GPTC_ARCHITECTURE_DEFAULT})
    elseif(capability MATCHES "^([0-9]+)\\.([0-9])")
      set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    else()
      set(CMAKE_CUDA_ARCHITECTURES 80)
    endif()
  endif()
  message(STATUS "Building for CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  add_subdirectory(runtime/cuda)
  set(libraries gptc-cuda CUDA::cublasLt)
  include(cmake/NvidiaLibraries.cmake)
  if(GPTC_CUDNN_FOUND)
    add_subdirectory(runtime/cudnn)
    list(PREPEND libraries gptc-cudnn)
  endif()
  # Before 3.25.2, CMake does not know how to ask nvcc for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA_FLAGS_RELEASE -O2)
endif()

foreach(program ${programs})
  cmake_path(GET program STEM name)
  add_executable(${name} ${program})
  target_compile_options(${name} PRIVATE ${flags})
  target_link_libraries(${name} PRIVATE gptc-main ${libraries})
endforeach()

# A place for more targets, which can use `libraries` and `flags`.
include(cmake/Extra.cmake OPTIONAL)
