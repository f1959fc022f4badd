# Adds the kernels' unit tests to a kit's project, as bin/kernel-tests.
set(googletest ${PROJECT_SOURCE_DIR}/third_party/googletest)
add_library(googletest STATIC ${googletest}/googletest/src/gtest-all.cc
  ${googletest}/googlemock/src/gmock-all.cc ${googletest}/googlemock/src/gmock_main.cc)
target_include_directories(googletest SYSTEM
  PUBLIC ${googletest}/googletest/include ${googletest}/googlemock/include
  PRIVATE ${googletest}/googletest ${googletest}/googlemock)
target_compile_options(googletest PRIVATE -O0)
find_package(Threads REQUIRED)

# The tests are built as a program for one device is.
read_recipe(${PROJECT_SOURCE_DIR}/programs/heads-64-bf16.cu)
file(GLOB kernel_tests test/unit/cuda/*.cpp)
if(NOT GPTC_EMULATED)
  set_source_files_properties(${kernel_tests} PROPERTIES LANGUAGE CUDA)
endif()
add_executable(kernel-tests ${kernel_tests})
target_compile_options(kernel-tests PRIVATE ${flags})
use_cutlass(kernel-tests OFF)
if(GPTC_EMULATED) # With nvcc, the files take long enough to be worth compiling side by side.
  gptc_unity_build(kernel-tests)
endif()
target_link_libraries(kernel-tests PRIVATE ${libraries} googletest Threads::Threads)
