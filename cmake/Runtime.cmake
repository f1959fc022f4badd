# Settings for the libraries that generated executables link. A folder written by `--emit source`
# includes this file too, so it must not mention LLVM.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Assertions guard against compiler bugs and stay out of inner loops, so releases keep them.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Only MPI's C interface is used.
set(MPI_CXX_SKIP_MPICXX ON)

set(GPTC_SANITIZE_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
add_custom_target(sanitized)

# Precompiled, because parsing them is most of the time that a small file takes.
set(GPTC_COMMON_HEADERS
  <algorithm> <filesystem> <functional> <iomanip> <map> <memory> <optional> <set> <span> <sstream>)

# gptc_runtime_library(NAME SOURCES ... [USES gptc libraries] [LINKS other libraries] [UNITY])
#
# Adds NAME, and NAME-sanitized for `debug.sanitize`, which only the `sanitized` target builds.
# UNITY compiles each folder's sources as one, in a third of the time, so their local names must
# differ. The checkout's own NAME is left file by file, for quick rebuilds.
function(gptc_runtime_library name)
  cmake_parse_arguments(ARG "UNITY" "" "SOURCES;USES;LINKS" ${ARGN})
  foreach(suffix "" "-sanitized")
    add_library(${name}${suffix} STATIC ${ARG_SOURCES})
    target_include_directories(${name}${suffix} PUBLIC ${PROJECT_SOURCE_DIR})
    list(TRANSFORM ARG_USES APPEND "${suffix}" OUTPUT_VARIABLE uses)
    target_link_libraries(${name}${suffix} PUBLIC ${uses} ${ARG_LINKS})
    if(ARG_UNITY AND (suffix OR GPTC_EMITTED OR GPTC_FUZZ))
      set_target_properties(${name}${suffix} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    elseif(ARG_UNITY)
      target_precompile_headers(${name} PRIVATE ${GPTC_COMMON_HEADERS} <nlohmann/json.hpp>)
    endif()
  endforeach()
  foreach(source ${ARG_SOURCES})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_compile_options(${name}-sanitized PRIVATE ${GPTC_SANITIZE_FLAGS})
  set_target_properties(${name}-sanitized PROPERTIES
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(sanitized ${name}-sanitized)
endfunction()
