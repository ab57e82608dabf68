add_executable(millrace-loader)
millrace_unit(millrace-loader loader *.cpp)
target_link_libraries(millrace-loader PRIVATE millrace_fork millrace_gpu nlohmann_json::nlohmann_json)
