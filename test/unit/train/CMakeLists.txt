gptc_unit_test(train
  SOURCES FakeProgram.cpp GeneratorTest.cpp LoopPartsTest.cpp TrainTest.cpp WeightsTest.cpp
  LINKS gptc-app)
