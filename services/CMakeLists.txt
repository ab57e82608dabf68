find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED GLOBAL)
find_package(absl CONFIG REQUIRED)
find_package(SQLiteCpp CONFIG REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED)
# The header alone, since its CMake package would bring compression.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

# CLI11, compiled once instead of in each file that parses flags.
file(GLOB cli11_parts RELATIVE ${CLI11_INCLUDE_DIR} ${CLI11_INCLUDE_DIR}/CLI/impl/*_inl.hpp)
list(TRANSFORM cli11_parts REPLACE ".+" "#include <\\0>")
list(JOIN cli11_parts "\n" cli11_source)
file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>\n${cli11_source}\n")
add_library(millrace_cli11 STATIC ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
target_compile_definitions(millrace_cli11 PUBLIC CLI11_COMPILE)
target_include_directories(millrace_cli11 SYSTEM PUBLIC ${CLI11_INCLUDE_DIR})

add_library(millrace_api STATIC)
millrace_unit(millrace_api api api/*.cpp)
target_link_libraries(millrace_api
  PUBLIC millrace_proto millrace_worker PRIVATE nlohmann_json::nlohmann_json)

# What a process needs to be a service, or to talk to one.
add_library(millrace_program STATIC telemetry/http_server.cpp)
target_include_directories(millrace_program SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
millrace_unit(millrace_program program program/*.cpp rpc/*.cpp telemetry/*.cpp
  EXCEPT program/worker_main.cpp rpc/health.cpp telemetry/http_server.cpp)
target_sources(millrace_program PRIVATE program/worker_main.cpp)
target_link_libraries(millrace_program
  PUBLIC millrace_api millrace_cli11 spdlog::spdlog
  PRIVATE absl::crc32c absl::log_globals absl::log_initialize absl::log_sink_registry
    nlohmann_json::nlohmann_json OpenSSL::SSL prometheus-cpp::core)

add_library(millrace_backup STATIC state/backup.cpp)
target_link_libraries(millrace_backup PRIVATE millrace_program SQLiteCpp)

add_library(millrace_scorer STATIC)
millrace_unit(millrace_scorer scorer scorer/*.cpp)
target_link_libraries(millrace_scorer PUBLIC millrace_program millrace_scoring)

# Apart, so that no other program loads reflection.
add_library(millrace_health OBJECT rpc/health.cpp)
target_link_libraries(millrace_health PUBLIC millrace_program gRPC::grpc++_reflection)

set(coordinator_main coordinator/job_service.cpp coordinator/main.cpp coordinator/node_service.cpp)
add_library(millrace_coordinator STATIC)
millrace_unit(millrace_coordinator jobs coordinator/*.cpp EXCEPT ${coordinator_main})
target_link_libraries(millrace_coordinator
  PUBLIC millrace_program SQLiteCpp PRIVATE nlohmann_json::nlohmann_json)
add_executable(millrace-coordinator)
millrace_unit(millrace-coordinator main ${coordinator_main})
target_link_libraries(millrace-coordinator PRIVATE millrace_coordinator millrace_health)

add_library(millrace_node_main OBJECT)
millrace_unit(millrace_node_main node node/*.cpp)
target_link_libraries(millrace_node_main PUBLIC millrace_program millrace_report)

add_library(millrace_sampler_main OBJECT sampler/main.cpp)
target_link_libraries(millrace_sampler_main PUBLIC millrace_program)

add_library(millrace_trainer_main OBJECT)
millrace_unit(millrace_trainer_main trainer trainer/*.cpp)
target_link_libraries(millrace_trainer_main
  PUBLIC millrace_program millrace_trainer_loop PRIVATE nlohmann_json::nlohmann_json)

add_library(millrace_predictor_main OBJECT predictor/main.cpp)
target_link_libraries(millrace_predictor_main PUBLIC millrace_program millrace_predict)

# The programs that touch GPUs, as PREFIX-node and so on, on the GPU code named `gpu`.
function(millrace_gpu_programs prefix gpu folder)
  foreach(role node sampler trainer predictor)
    add_executable(${prefix}-${role})
    target_link_libraries(${prefix}-${role} PRIVATE millrace_${role}_main ${gpu})
    set_target_properties(${prefix}-${role} PROPERTIES
      OUTPUT_NAME millrace-${role} RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
  target_link_libraries(${prefix}-trainer PRIVATE ${gpu}_nn)
  target_link_libraries(${prefix}-predictor PRIVATE ${gpu}_nn)
endfunction()
millrace_gpu_programs(millrace millrace_gpu ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
