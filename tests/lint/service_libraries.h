// The same for the services and the command line, with the macros that they are compiled with.

#define CLI11_COMPILE 1
#define SPDLOG_COMPILED_LIB 1
#define SPDLOG_FMT_EXTERNAL 1

#include <grpcpp/grpcpp.h>
#include <millrace/v1/job_service.pb.h>
#include <millrace/v1/node_service.pb.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <future>

#include "engine_libraries.h"
