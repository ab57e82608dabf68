find_package(yaml-cpp CONFIG REQUIRED)

set(shared completion.cpp dataset_text.cpp program.cpp status_line.cpp)
set(clients job_client.cpp job_display.cpp remote_jobs.cpp service_text.cpp)
set(importing import_main.cpp import_schema.cpp)
add_library(millrace_cli STATIC)
millrace_unit(millrace_cli shared ${shared} import_flags.cpp)
millrace_unit(millrace_cli clients ${clients})
millrace_unit(millrace_cli yaml yaml_keys.cpp)
target_link_libraries(millrace_cli
  PUBLIC millrace_program millrace_report nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)

add_executable(millrace)
millrace_unit(millrace commands *.cpp
  EXCEPT ${shared} ${clients} ${importing} evaluate_main.cpp import_flags.cpp predict_main.cpp
    scorer_main.cpp yaml_keys.cpp)
target_link_libraries(millrace PRIVATE millrace_backup millrace_cli)

add_executable(millrace-import)
millrace_unit(millrace-import importing ${importing})
target_link_libraries(millrace-import PRIVATE millrace_cli millrace_importers)

add_executable(millrace-predict predict_main.cpp)
target_link_libraries(millrace-predict
  PRIVATE millrace_cli millrace_predict millrace_gpu millrace_gpu_nn)

add_executable(millrace-evaluate evaluate_main.cpp)
target_link_libraries(millrace-evaluate
  PRIVATE millrace_cli millrace_evaluation millrace_gpu millrace_gpu_nn)

add_executable(millrace-scorer scorer_main.cpp)
target_link_libraries(millrace-scorer
  PRIVATE millrace_cli millrace_scorer millrace_health millrace_gpu millrace_gpu_nn)
