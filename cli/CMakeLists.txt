find_package(yaml-cpp CONFIG REQUIRED)

add_library(millrace_cli STATIC)
millrace_unit(millrace_cli shared . completion dataset_text program status_line)
millrace_unit(millrace_cli clients . job_client job_display progress_text remote_jobs service_text)
target_link_libraries(millrace_cli PUBLIC millrace_common nlohmann_json::nlohmann_json)

add_executable(millrace)
millrace_unit(millrace flags . backup_command dataset_commands doctor_command job_file job_flags
  main model_flags serve_command service_commands train_flags)
millrace_unit(millrace cluster . private_cluster service_process train_command)
target_link_libraries(millrace PRIVATE millrace_backup millrace_cli yaml-cpp::yaml-cpp)

add_library(millrace_import_flags STATIC import_flags.cpp)
target_link_libraries(millrace_import_flags PUBLIC millrace_cli)

add_executable(millrace-import import_main.cpp)
target_link_libraries(millrace-import PRIVATE millrace_import_flags millrace_importers)

add_executable(millrace-predict predict_main.cpp)
target_link_libraries(millrace-predict
  PRIVATE millrace_import_flags millrace_predict millrace_gpu millrace_gpu_nn)
