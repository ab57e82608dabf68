find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED GLOBAL)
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
  coordinator/cluster.cpp coordinator/job_table.cpp coordinator/services.cpp
  coordinator/staffing.cpp)
target_link_libraries(millrace_coordinator PUBLIC millrace_common spdlog::spdlog)
add_executable(millrace-coordinator coordinator/main.cpp)
target_link_libraries(millrace-coordinator PRIVATE millrace_coordinator millrace_cli11)

add_library(millrace_node_main OBJECT
  node/crew.cpp node/job_run.cpp node/main.cpp node/node.cpp node/planning.cpp node/run_folder.cpp
  node/worker_hub.cpp)
target_link_libraries(millrace_node_main PUBLIC millrace_common millrace_cli11 spdlog::spdlog)

add_library(millrace_sampler_main OBJECT sampler/main.cpp)
target_link_libraries(millrace_sampler_main PUBLIC millrace_common)

add_library(millrace_trainer_main OBJECT trainer/doctor.cpp trainer/main.cpp)
target_link_libraries(millrace_trainer_main
  PUBLIC millrace_common millrace_trainer_loop PRIVATE nlohmann_json::nlohmann_json)

# The three programs that touch GPUs, as PREFIX-node and so on, on the GPU code named `gpu`.
function(millrace_gpu_programs prefix gpu folder)
  foreach(role node sampler trainer)
    add_executable(${prefix}-${role})
    target_link_libraries(${prefix}-${role} PRIVATE millrace_${role}_main ${gpu})
    set_target_properties(${prefix}-${role} PROPERTIES
      OUTPUT_NAME millrace-${role} RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
  target_link_libraries(${prefix}-trainer PRIVATE ${gpu}_nn)
endfunction()
millrace_gpu_programs(millrace millrace_gpu ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
