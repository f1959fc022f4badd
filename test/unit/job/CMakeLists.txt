gptc_unit_test(job SOURCES AgreementTest.cpp JobTest.cpp LauncherTest.cpp LINKS gptc-app)

if(TARGET gptc-mpi)
  gptc_unit_test(mpi SOURCES MpiTest.cpp LINKS gptc-mpi gptc-cpu gptc-app)
endif()
