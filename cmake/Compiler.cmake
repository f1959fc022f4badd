# Finds MLIR and defines how the compiler's libraries are built.

# MLIR's package accepts no range of versions. CI builds with 22.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "gptc needs MLIR 21 or 22, and found ${LLVM_VERSION_MAJOR}; set MLIR_DIR")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# Usage requirements of everything that includes MLIR. Generated headers count as system headers,
# since their warnings are not ours to fix.
add_library(gptc-mlir INTERFACE)
target_include_directories(gptc-mlir INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_include_directories(gptc-mlir SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
# -O2 takes half as long again to build, and passes spend their time inside MLIR's own libraries.
target_compile_options(gptc-mlir INTERFACE $<$<CONFIG:Release>:-O1>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_link_options(gptc-mlir INTERFACE -fuse-ld=lld)
endif()

# gptc_compiler_library(NAME SOURCES ... LINKS ...)
function(gptc_compiler_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC gptc-mlir ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM gptc-precompiled)
  gptc_unity_build(${name})
endfunction()

# gptc_embed(FILE VARIABLE) writes a header, named as the file with .h added, in which
# `embedded::VARIABLE` holds the file's text.
function(gptc_embed file variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  cmake_path(GET file FILENAME name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/${name}.h @ONLY CONTENT
    "namespace gptc::embedded {\ninline constexpr const char *${variable} = R\"file(@text@)file\";\n}\n")
endfunction()

# gptc_compiler_tool(NAME SOURCE LINKS ...). The source goes in an object library, which is compiled
# with the same flags as the precompiled header; an executable's are not.
function(gptc_compiler_tool name source)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  add_library(${name}-objects OBJECT ${source})
  target_link_libraries(${name}-objects PUBLIC gptc-mlir ${ARG_LINKS})
  target_precompile_headers(${name}-objects REUSE_FROM gptc-precompiled)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}-objects)
endfunction()
