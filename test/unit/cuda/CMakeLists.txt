gptc_unit_test(cuda
  SOURCES
    AttentionTest.cpp
    DeviceTest.cpp
    EmulatorTest.cpp
    MatmulTest.cpp
    RowsTest.cpp
    ScatterTest.cpp
  LINKS gptc-cuda gptc-emulator)
