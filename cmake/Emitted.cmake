# The CMakeLists.txt of a folder written by `gptc compile --emit source`. It builds bin/NAME for each
# program in programs/, as the recipe NAME.cmake beside it says:
#
#   cmake -S . -B build && cmake --build build --parallel && build/bin/train --out RUN
#
# CPU programs for several devices need Open MPI. CUDA programs need a CUDA toolkit, and for several
# devices NCCL; they use cuDNN and CUTLASS if cmake/NvidiaLibraries.cmake finds them. BPE tokenizers
# need PCRE2 and utf8proc, and are left out without them. third_party/ holds other projects' headers,
# under their own licences.
cmake_minimum_required(VERSION 3.22)
project(gptc-program LANGUAGES CXX)

include(cmake/Runtime.cmake)
include(cmake/Defaults.cmake)
option(GPTC_EMULATED "Run CUDA programs on the CPU; needs Boost.Context" ${GPTC_EMULATED_DEFAULT})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
target_include_directories(nlohmann_json::nlohmann_json INTERFACE third_party)
foreach(library XXHASH FMT UTFCPP CLI11)
  set(GPTC_${library}_DIR ${PROJECT_SOURCE_DIR}/third_party)
endforeach()
set(GPTC_EMITTED ON)

set(GPTC_PROGRAMS programs/*.cu programs/*.cpp CACHE STRING "Globs of the programs to build")
file(GLOB programs CONFIGURE_DEPENDS ${GPTC_PROGRAMS})

# Sets `flags`, `libraries`, `host_kernels` and `cutlass` for one program.
macro(read_recipe program)
  set(recipe ${program})
  cmake_path(REPLACE_EXTENSION recipe LAST_ONLY .cmake)
  include(${recipe})
  if(CMAKE_CROSSCOMPILING)
    list(REMOVE_ITEM flags -march=native)
  endif()
  if(NOT GPTC_CUDNN_FOUND)
    list(REMOVE_ITEM libraries gptc-cudnn)
  endif()
endmacro()

# CUTLASS needs instructions that only Hopper has. `others` is what else to build for: later GPUs
# can run PTX without those instructions.
function(use_cutlass target others)
  if(GPTC_CUTLASS_FOUND AND NOT GPTC_EMULATED AND CMAKE_CUDA_ARCHITECTURES STREQUAL 90)
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES ${others})
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_90a,code=sm_90a;--threads=2>")
    target_compile_definitions(${target} PRIVATE GPTC_WITH_CUTLASS)
    target_include_directories(${target} SYSTEM PRIVATE ${GPTC_CUTLASS_DIR})
  endif()
endfunction()

if(programs MATCHES "\\.cu(;|$)")
  find_package(CUDAToolkit 12 REQUIRED)
  include(cmake/NvidiaLibraries.cmake)
endif()
if(CUDAToolkit_FOUND AND GPTC_EMULATED)
  find_package(Boost 1.71 REQUIRED COMPONENTS context)
  set(GPTC_CUDNN_FOUND OFF)
  set_source_files_properties(${programs} PROPERTIES LANGUAGE CXX)
elseif(CUDAToolkit_FOUND)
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
  # CMake finds a toolkit in its usual places, but looks for the compiler only on PATH.
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "" FORCE)
  endif()
  enable_language(CUDA)
  # Before 3.25.2, CMake does not know how to ask nvcc for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA_FLAGS_RELEASE "") # The recipe has the flags.
endif()

foreach(program ${programs})
  read_recipe(${program})
  if(gptc-nccl IN_LIST libraries AND NOT GPTC_NCCL_FOUND)
    message(FATAL_ERROR "Several GPUs need NCCL; cmake/NvidiaLibraries.cmake says where it looks")
  elseif(gptc-mpi IN_LIST libraries)
    find_package(MPI REQUIRED COMPONENTS CXX)
  endif()
  cmake_path(GET program STEM LAST_ONLY name)
  add_executable(${name} ${program})
  target_compile_options(${name} PRIVATE ${flags})
  target_link_libraries(${name} PRIVATE gptc-main ${libraries})
  if(cutlass)
    use_cutlass(${name} 90-virtual)
  endif()
  if(host_kernels AND NOT GPTC_EMULATED)
    # nvcc skips the host's kernels, so the C++ compiler reads the same file for them.
    file(CONFIGURE OUTPUT ${name}-host.cpp CONTENT "#include \"@program@\"\n" @ONLY)
    target_sources(${name} PRIVATE ${PROJECT_BINARY_DIR}/${name}-host.cpp)
  endif()
endforeach()

add_subdirectory(support)
add_subdirectory(runtime EXCLUDE_FROM_ALL)

# A place for more targets, which can call `read_recipe`.
include(cmake/Extra.cmake OPTIONAL)
