find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog REQUIRED GLOBAL)
find_package(absl CONFIG REQUIRED)
find_package(SQLiteCpp CONFIG REQUIRED GLOBAL)
# The header alone, since its CMake package would bring TLS.
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)

# CLI11, compiled once instead of in each file that parses flags.
file(GLOB cli11_parts RELATIVE ${CLI11_INCLUDE_DIR} ${CLI11_INCLUDE_DIR}/CLI/impl/*_inl.hpp)
list(TRANSFORM cli11_parts REPLACE ".+" "#include <\\0>")
list(JOIN cli11_parts "\n" cli11_source)
file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>\n${cli11_source}\n")
add_library(millrace_cli11 STATIC ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
target_compile_definitions(millrace_cli11 PUBLIC CLI11_COMPILE)
target_include_directories(millrace_cli11 SYSTEM PUBLIC ${CLI11_INCLUDE_DIR})

# Adds files of `folder` to `target` as one unit, which reads protobuf's and gRPC's headers once.
# That takes a fraction of the time, for clang-tidy too.
function(millrace_unit target unit folder)
  list(TRANSFORM ARGN REPLACE ".+" "${folder}/\\0.cpp" OUTPUT_VARIABLE files)
  target_sources(${target} PRIVATE ${files})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

add_library(millrace_common STATIC common/http_server.cpp)
target_include_directories(millrace_common SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
millrace_unit(millrace_common jobs common
  address choices endpoint event_file job_json job_spec job_state job_text measure_text messages
  model_spec out_folder plain_text prediction_spec)
millrace_unit(millrace_common servers common metrics rpc worker_main)
millrace_unit(millrace_common flags common logging service_flags service_main stderr_queue)
target_link_libraries(millrace_common
  PUBLIC millrace_proto millrace_worker millrace_cli11 spdlog::spdlog
  PRIVATE absl::crc32c absl::log_globals absl::log_initialize absl::log_sink_registry
    nlohmann_json::nlohmann_json prometheus-cpp::core)

add_library(millrace_backup STATIC common/backup.cpp)
target_link_libraries(millrace_backup PRIVATE millrace_common SQLiteCpp)

add_library(millrace_coordinator STATIC)
millrace_unit(millrace_coordinator jobs coordinator admission artifacts attempt cluster curves
  disk_waits job_metrics job_store job_table ledger node_link roster scheduler staffing team)
target_link_libraries(millrace_coordinator
  PUBLIC millrace_common SQLiteCpp PRIVATE nlohmann_json::nlohmann_json)
add_executable(millrace-coordinator)
millrace_unit(millrace-coordinator api coordinator job_service main node_service)
target_link_libraries(millrace-coordinator PRIVATE millrace_coordinator gRPC::grpc++_reflection)

add_library(millrace_node_main OBJECT)
millrace_unit(millrace_node_main node node coordinator_link crew crew_member default_rules delivery
  file_store job_run main node node_gauges planned_prediction planning prediction_run run_folder
  shelf starting_point survey training_run worker_hub working_folder)
target_link_libraries(millrace_node_main PUBLIC millrace_common)

add_library(millrace_sampler_main OBJECT sampler/main.cpp)
target_link_libraries(millrace_sampler_main PUBLIC millrace_common)

add_library(millrace_trainer_main OBJECT trainer/doctor.cpp trainer/main.cpp)
target_link_libraries(millrace_trainer_main
  PUBLIC millrace_common millrace_trainer_loop PRIVATE nlohmann_json::nlohmann_json)

add_library(millrace_predictor_main OBJECT predictor/main.cpp)
target_link_libraries(millrace_predictor_main PUBLIC millrace_common millrace_predict)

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
