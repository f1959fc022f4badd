gptc_unit_test(emulator
  SOURCES
    DeviceTest.cpp
    EmulatorTest.cpp
    GraphTest.cpp
    OffloadTest.cpp
    TensorCoresTest.cpp
    TrialTest.cpp
    VocabularyTest.cpp
  LINKS gptc-train gptc-trial gptc-host gptc-cuda gptc-emulator)
if(TARGET gptc-cudnn)
  target_link_libraries(emulator-test PRIVATE gptc-cudnn gptc-emulator)
endif()

if(TARGET gptc-nccl)
  gptc_unit_test(nccl
    SOURCES
      CommunicatorTest.cpp
      NcclFaultsTest.cpp
      NcclSetupTest.cpp
    LINKS gptc-nccl gptc-cuda gptc-emulator)
endif()
