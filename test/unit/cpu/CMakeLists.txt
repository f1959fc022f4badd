gptc_unit_test(cpu
  SOURCES AttentionTest.cpp DeviceTest.cpp EpilogueTest.cpp ExpertsTest.cpp FarRowsTest.cpp
    MathTest.cpp MatmulTest.cpp RecurrentTest.cpp RowsTest.cpp ScatterTest.cpp
  LINKS gptc-cpu)
target_compile_options(cpu-test PRIVATE -march=native)
