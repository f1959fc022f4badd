find_path(GPTC_JSON_DIR json.hpp PATH_SUFFIXES nlohmann HINTS ${nlohmann_json_DIR}/../../../include
  REQUIRED)
file(REAL_PATH ${PROJECT_BINARY_DIR} binaries)
file(REAL_PATH ${PROJECT_SOURCE_DIR} sources)
file(RELATIVE_PATH checkout ${binaries}/bin ${sources})
if(TARGET gptc-cuda)
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
  cmake_path(GET CUDA_cublasLt_LIBRARY PARENT_PATH cuda_libraries)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH "${found}" found)
  if(EXISTS ${found} AND NOT found MATCHES "^(/usr)?/lib")
    set(cxx_library ${found})
  endif()
endif()
if(TARGET gptc-mpi)
  set(mpi ${MPI_CXX_LIBRARIES})
endif()
if(TARGET gptc-nccl)
  set(nccl ${GPTC_NCCL_LIBRARY})
endif()
if(TARGET gptc-cudnn)
  set(cudnn_frontend ${GPTC_CUDNN_FRONTEND_DIR})
endif()
if(TARGET gptc-emulator)
  get_target_property(boost_context Boost::context LOCATION)
endif()
configure_file(BuildPaths.h.in ${PROJECT_BINARY_DIR}/include/gptc/Toolchain/BuildPaths.h @ONLY)

gptc_compiler_library(gptc-toolchain
  SOURCES
    BuildRecipe.cpp CompilerCommand.cpp Installation.cpp SourceFolder.cpp Toolchain.cpp
  LINKS gptc-codegen)
