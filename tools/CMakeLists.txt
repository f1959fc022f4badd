gptc_compiler_tool(gptc gptc.cpp LINKS gptc-driver)
gptc_compiler_tool(gptc-opt gptc-opt.cpp LINKS gptc-frontend gptc-transforms MLIROptLib)
