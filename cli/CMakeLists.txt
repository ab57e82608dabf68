add_executable(millrace
  dataset_commands.cpp
  doctor_command.cpp
  job_client.cpp
  job_display.cpp
  job_text.cpp
  main.cpp
  private_cluster.cpp
  train_command.cpp
  train_flags.cpp)
target_link_libraries(millrace PRIVATE millrace_common millrace_cli11 nlohmann_json::nlohmann_json)
