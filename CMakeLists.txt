cmake_minimum_required(VERSION 3.25)
project(millrace VERSION 0.2.0 LANGUAGES CXX)

option(MILLRACE_SERVICES "Build the gRPC services and the command line" ON)
option(MILLRACE_CUDA "Build for NVIDIA GPUs, with a libtorch that has CUDA" OFF)
option(MILLRACE_TORCH "Build the model and the trainer, which need libtorch" ON)
option(MILLRACE_TESTS "Build the tests and benchmarks" OFF)
set(MILLRACE_REVISION "" CACHE STRING "The commit, for --version and millrace_build_info")

if(NOT MILLRACE_TORCH AND (MILLRACE_SERVICES OR MILLRACE_CUDA))
  message(FATAL_ERROR "MILLRACE_TORCH=OFF needs MILLRACE_SERVICES=OFF and MILLRACE_CUDA=OFF.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Installed programs find their libraries where the build did.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
# Only the trainer should pay for loading libtorch, and nobody for unused parts of Abseil.
add_link_options(LINKER:--as-needed)
# Some packages ask for this. Set first, it keeps the commands the same in every configuration, so
# ccache serves a CUDA build from a CPU build.
set(THREADS_PREFER_PTHREAD_FLAG ON)

if(MILLRACE_CUDA)
  # Torch's package turns this into nvcc's flags. The PTX serves later GPUs.
  set(TORCH_CUDA_ARCH_LIST "8.0;9.0+PTX" CACHE STRING "The GPU architectures to compile for")
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  find_package(CUDAToolkit REQUIRED)
endif()

find_path(BOOST_INCLUDE_DIR boost/hash2/xxhash.hpp REQUIRED)
include_directories(SYSTEM ${BOOST_INCLUDE_DIR})
find_package(nlohmann_json REQUIRED)
include(cmake/units.cmake)

foreach(folder base shm engine job artifacts plan store worker)
  add_subdirectory(${folder})
endforeach()
if(MILLRACE_SERVICES)
  add_subdirectory(report)
  add_subdirectory(evaluation)
  add_subdirectory(importers)
  add_subdirectory(predict)
  add_subdirectory(scoring)
  add_subdirectory(loader)
endif()
if(MILLRACE_TESTS AND MILLRACE_TORCH)
  add_subdirectory(bench)
endif()

# Nothing below runs per batch, and it compiles faster this way.
add_compile_options($<$<CONFIG:Release>:-Og>)
if(MILLRACE_SERVICES)
  add_subdirectory(proto)
  add_subdirectory(services)
  add_subdirectory(cli)
  set(executables
    millrace millrace-import millrace-predict millrace-evaluate millrace-scorer millrace-loader
    millrace-coordinator millrace-node
    millrace-sampler millrace-trainer millrace-predictor)
  add_custom_target(executables DEPENDS ${executables})

  include(GNUInstallDirs)
  set(share ${CMAKE_INSTALL_DATADIR})
  install(TARGETS ${executables})
  install(FILES cli/completion/millrace.bash
    DESTINATION ${share}/bash-completion/completions RENAME millrace)
  install(FILES cli/completion/millrace.zsh
    DESTINATION ${share}/zsh/site-functions RENAME _millrace)
  install(FILES cli/completion/millrace.fish DESTINATION ${share}/fish/vendor_completions.d)
  install(FILES proto/millrace/v1/job.proto proto/millrace/v1/job_service.proto
    proto/millrace/v1/score_service.proto
    DESTINATION ${share}/millrace/proto/millrace/v1)
  install(DIRECTORY deploy/monitoring/dashboards deploy/monitoring/prometheus
    DESTINATION ${share}/millrace)
  install(FILES README.md LICENSE TYPE DOC)
  install(DIRECTORY docs TYPE DOC)
endif()
if(MILLRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
