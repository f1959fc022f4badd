find_package(Threads REQUIRED)

gptc_runtime_library(gptc-job
  SOURCES
    Broadcasts.cpp ConnectedJob.cpp Job.cpp LocalRanks.cpp MpirunLog.cpp OutputRelay.cpp
    PrivateNetwork.cpp Rendezvous.cpp RendezvousAddress.cpp Socket.cpp StopSignals.cpp
    Supervisor.cpp Watchdog.cpp
  USES gptc-support
  LINKS Threads::Threads)
set_source_files_properties(LocalRanks.cpp PROPERTIES
  COMPILE_DEFINITIONS GPTC_MPIRUN="${MPIEXEC_EXECUTABLE}")
