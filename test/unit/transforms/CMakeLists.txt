gptc_unit_test(transforms SOURCES LayoutTest.cpp OverlapTest.cpp PackingTest.cpp ScheduleTest.cpp
  LINKS gptc-transforms)
