gptc_unit_test(transforms SOURCES LayoutTest.cpp OverlapTest.cpp PackingTest.cpp LINKS gptc-transforms)
