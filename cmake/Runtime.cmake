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

option(GPTC_UNITY "Compile each folder's sources as one file. Off, one edit rebuilds sooner" ON)

# Most of a small file's time goes to its headers, which a unity build parses once for each folder.
# File-local names must therefore differ within a folder.
function(gptc_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPTC_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# gptc_runtime_library(NAME [HOT] SOURCES ... [USES gptc libraries] [LINKS other libraries])
#
# Adds NAME, and NAME-sanitized for `debug.sanitize`, which only the `sanitized` target builds.
# A HOT library is where a step spends its time, so it is optimized in every build. The others are
# not optimized when sanitized, which nearly halves their compile time.
# Sources are listed, not globbed: an emitted folder may hold files of an earlier gptc.
function(gptc_runtime_library name)
  cmake_parse_arguments(ARG HOT "" "SOURCES;USES;LINKS" ${ARGN})
  foreach(suffix "" "-sanitized")
    add_library(${name}${suffix} STATIC ${ARG_SOURCES})
    target_include_directories(${name}${suffix} PUBLIC ${PROJECT_SOURCE_DIR})
    list(TRANSFORM ARG_USES APPEND "${suffix}" OUTPUT_VARIABLE uses)
    target_link_libraries(${name}${suffix} PUBLIC ${uses} ${ARG_LINKS})
    gptc_unity_build(${name}${suffix})
  endforeach()
  target_compile_options(${name}-sanitized PRIVATE ${GPTC_SANITIZE_FLAGS})
  if(ARG_HOT)
    target_compile_options(${name} PRIVATE -O2)
  else()
    target_compile_options(${name}-sanitized PRIVATE -O0)
  endif()
  set_target_properties(${name}-sanitized PROPERTIES
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(sanitized ${name}-sanitized)
endfunction()
