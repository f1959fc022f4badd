gptc_unit_test(transforms SOURCES LayoutTest.cpp PackingTest.cpp LINKS gptc-transforms)
