# Given to scikit-build-core as its source folder, this fills the wheel from the finished build in
# GPTC_BUILD, and compiles nothing.
cmake_minimum_required(VERSION 3.22)
project(gptc-wheel LANGUAGES NONE)
install(SCRIPT "${GPTC_BUILD}/cmake_install.cmake")
