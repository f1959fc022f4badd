find_package(GTest REQUIRED)

# gptc_unit_test(NAME SOURCES ... LINKS ...) writes unit/NAME-test, where lit finds it.
function(gptc_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name}-test ${ARG_SOURCES})
  target_link_libraries(${name}-test PRIVATE ${ARG_LINKS} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}-test PRIVATE -O1)
  set_target_properties(${name}-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
endfunction()

add_subdirectory(unit/support)
add_subdirectory(unit/train)
add_subdirectory(unit/cpu)
if(TARGET gptc-emulator)
  add_subdirectory(unit/cuda)
endif()
