add_library(millrace_cli STATIC dataset_text.cpp job_text.cpp program.cpp status_line.cpp)
target_link_libraries(millrace_cli PUBLIC millrace_common millrace_cli11 nlohmann_json::nlohmann_json)

add_executable(millrace
  dataset_commands.cpp
  doctor_command.cpp
  job_client.cpp
  job_display.cpp
  main.cpp
  private_cluster.cpp
  train_command.cpp
  train_flags.cpp)
target_link_libraries(millrace PRIVATE millrace_cli)

add_executable(millrace-import import_flags.cpp import_main.cpp)
target_link_libraries(millrace-import PRIVATE millrace_cli millrace_importers)
