find_path(CLI11_INCLUDE_DIR CLI/impl/App_inl.hpp REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED)
find_package(absl CONFIG REQUIRED)

# CLI11, compiled once instead of in each file that parses flags.
file(GLOB cli11_parts RELATIVE ${CLI11_INCLUDE_DIR} ${CLI11_INCLUDE_DIR}/CLI/impl/*_inl.hpp)
list(TRANSFORM cli11_parts REPLACE ".+" "#include <\\0>")
list(JOIN cli11_parts "\n" cli11_source)
file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>\n${cli11_source}\n")
add_library(millrace_cli11 STATIC ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
target_compile_definitions(millrace_cli11 PUBLIC CLI11_COMPILE)
target_include_directories(millrace_cli11 SYSTEM PUBLIC ${CLI11_INCLUDE_DIR})

add_library(millrace_common STATIC
  common/address.cpp
  common/job_json.cpp
  common/job_spec.cpp
  common/messages.cpp
  common/metrics.cpp
  common/rpc.cpp
  common/worker_main.cpp)
target_link_libraries(millrace_common
  PUBLIC millrace_proto millrace_worker
  PRIVATE absl::log_globals nlohmann_json::nlohmann_json prometheus-cpp::pull)

add_library(millrace_coordinator STATIC
  coordinator/cluster.cpp coordinator/job_table.cpp coordinator/services.cpp)
target_link_libraries(millrace_coordinator PUBLIC millrace_common spdlog::spdlog)
add_executable(millrace-coordinator coordinator/main.cpp)
target_link_libraries(millrace-coordinator PRIVATE millrace_coordinator millrace_cli11)

add_executable(millrace-node
  node/job_run.cpp node/main.cpp node/node.cpp node/planning.cpp node/run_folder.cpp
  node/worker_hub.cpp)
target_link_libraries(millrace-node PRIVATE millrace_common millrace_cli11 spdlog::spdlog)

add_executable(millrace-sampler sampler/main.cpp)
target_link_libraries(millrace-sampler PRIVATE millrace_common)

add_executable(millrace-trainer trainer/main.cpp)
target_link_libraries(millrace-trainer PRIVATE millrace_common millrace_trainer_loop)
