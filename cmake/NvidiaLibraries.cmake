# Finds the NVIDIA libraries that a CUDA toolkit may lack: beside the toolkit, else where pip's
# nvidia-* wheels put them for the `python3` on PATH, else on the system. Each variable can be set.
#
#   GPTC_NCCL_INCLUDE_DIR, GPTC_NCCL_LIBRARY      nvidia-nccl-cuNN
#   GPTC_CUDNN_INCLUDE_DIR, GPTC_CUDNN_LIBRARY    nvidia-cudnn-cuNN
#   GPTC_CUDNN_FRONTEND_DIR                       nvidia-cudnn-frontend
#   GPTC_CUTLASS_DIR                              nvidia-cutlass
#
# GPTC_NCCL_FOUND, GPTC_CUDNN_FOUND and GPTC_CUTLASS_FOUND say whether all of a library's parts are
# there.

execute_process(COMMAND python3 -c "import sys; print(';'.join(filter(None, sys.path)))"
  OUTPUT_VARIABLE python_folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(toolkit_folders)
foreach(folder ${CUDAToolkit_INCLUDE_DIRS})
  cmake_path(GET folder PARENT_PATH parent)
  list(APPEND toolkit_folders ${parent})
endforeach()

# Wheels have no unversioned link to their library, so it is asked for by its full name.
function(gptc_find_nvidia_library name header library)
  string(TOUPPER ${name} upper)
  list(TRANSFORM python_folders APPEND /nvidia/${name} OUTPUT_VARIABLE wheels)
  find_path(GPTC_${upper}_INCLUDE_DIR ${header} HINTS ${toolkit_folders} ${wheels}
    PATH_SUFFIXES include)
  find_library(GPTC_${upper}_LIBRARY ${library} HINTS ${GPTC_${upper}_INCLUDE_DIR}/..
    PATH_SUFFIXES lib lib64)
  if(GPTC_${upper}_INCLUDE_DIR AND GPTC_${upper}_LIBRARY)
    set(GPTC_${upper}_FOUND ON PARENT_SCOPE)
    message(STATUS "Found ${name}: ${GPTC_${upper}_LIBRARY}")
  else()
    message(STATUS "No ${name}")
  endif()
endfunction()

gptc_find_nvidia_library(nccl nccl.h libnccl.so.2)
gptc_find_nvidia_library(cudnn cudnn.h libcudnn.so.9)

find_path(GPTC_CUDNN_FRONTEND_DIR cudnn_frontend/graph_interface.h
  HINTS ${PROJECT_SOURCE_DIR}/third_party/cudnn-frontend ${PROJECT_BINARY_DIR}/cudnn-frontend
    ${python_folders}
  PATH_SUFFIXES include)
option(GPTC_WITH_CUDNN "Let attention use cuDNN if it is found" ON)
if(NOT GPTC_WITH_CUDNN)
  set(GPTC_CUDNN_FOUND OFF)
elseif(GPTC_CUDNN_FOUND AND NOT GPTC_CUDNN_FRONTEND_DIR)
  message(STATUS "No front-end headers for cudnn: pip install nvidia-cudnn-frontend")
  set(GPTC_CUDNN_FOUND OFF)
endif()

find_path(GPTC_CUTLASS_DIR cutlass/gemm/collective/collective_builder.hpp
  HINTS ${PROJECT_SOURCE_DIR}/third_party/cutlass ${PROJECT_BINARY_DIR}/cutlass ${python_folders}
  PATH_SUFFIXES include cutlass_library/source/include)
option(GPTC_WITH_CUTLASS "Let GEMMs use CUTLASS if it is found" ON)
if(GPTC_WITH_CUTLASS AND GPTC_CUTLASS_DIR)
  set(GPTC_CUTLASS_FOUND ON)
  message(STATUS "Found cutlass: ${GPTC_CUTLASS_DIR}")
else()
  message(STATUS "No cutlass")
endif()
