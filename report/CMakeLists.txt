millrace_library(report millrace_job nlohmann_json::nlohmann_json)
