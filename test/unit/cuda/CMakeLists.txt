# These also run on a real GPU, in the kit, so they use nothing of the emulator's.
gptc_unit_test(cuda
  SOURCES
    AttentionCacheTest.cpp
    AttentionTest.cpp
    EpilogueTest.cpp
    ExpertsTest.cpp
    FarRowsTest.cpp
    FlashBrainTest.cpp
    FlashHalfTest.cpp
    Fp8Test.cpp
    HeldRowTest.cpp
    MatmulTest.cpp
    Nf4Test.cpp
    RecurrentTest.cpp
    RowsTest.cpp
    ScatterTest.cpp
  LINKS gptc-trial gptc-cuda gptc-emulator)
