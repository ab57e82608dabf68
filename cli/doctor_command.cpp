#include <grpcpp/grpcpp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <nlohmann/json.hpp>

#include "base/child_process.h"
#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "shm/segment.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::chrono::minutes kPatience{3};

/// Has a trainer report on `subject`. A broken driver can then crash or hang only that process.
Json ask_trainer(const std::string& subject, const std::stop_token& interrupt) {
  const UniqueFd answer(memfd_create("millrace-doctor", MFD_CLOEXEC));
  if (answer.get() < 0) fail_errno(Kind::kFailed, "create", "a file in memory");
  ChildProcess trainer({sibling_program("millrace-trainer"),
                        {"--doctor", subject, std::to_string(answer.get())},
                        trainer_environment(1),
                        {answer.get()}});
  const Deadline deadline = Clock::now() + kPatience;
  std::optional<ExitStatus> status;
  while (!status && !interrupt.stop_requested() && Clock::now() < deadline) {
    status = trainer.wait(Clock::now() + std::chrono::milliseconds(50));
  }
  remove_openmp_registration(trainer.pid());
  check_stop(interrupt);
  if (!status)
    fail(Kind::kFailed, "millrace-trainer gave no answer in {} minutes.", kPatience.count());
  if (!status->ok()) fail(Kind::kFailed, "millrace-trainer {}.", status->describe());
  const Mapping text(answer.get(), Access::kRead);
  return Json::parse(text.as<char>());
}

Json self_test(const std::string& device, const std::stop_token& interrupt) {
  try {
    return ask_trainer(device, interrupt).at("checks");
  } catch (const Error& error) {
    if (error.kind() == Kind::kCancelled) throw;
    return Json::array({{{"name", "self-test"}, {"result", "FAILED"}, {"detail", error.what()}}});
  }
}

/// Null if there is none.
Json soft_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? Json() : Json(limit.rlim_cur);
}

Json limits() {
  const MemoryBudget memory = available_memory();
  std::error_code error;
  const std::uint64_t shm = std::filesystem::space("/dev/shm", error).available;
  return {{"cores", available_cores()},
          {"memory_bytes", memory.bytes},
          {"memory_source", memory.source},
          {"locked_memory_bytes", soft_limit(RLIMIT_MEMLOCK)},
          {"open_files", soft_limit(RLIMIT_NOFILE)},
          {"dev_shm_bytes", error ? 0 : shm}};
}

std::string host_text(const Json& report) {
  std::string text;
  std::string_view title;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<10}{:<15}{}\n", std::exchange(title, ""), name, value);
  };
  title = "versions";
  for (const auto& [name, value] : report.at("versions").items()) add(name, value);

  title = "limits";
  const Json& limit = report.at("limits");
  const auto shown = [&](const char* key, std::string (*format)(std::uint64_t)) {
    return limit.at(key).is_null() ? "unlimited" : format(limit.at(key));
  };
  add("cores", shown("cores", commas));
  add("memory",
      shown("memory_bytes", human_bytes) + " " + limit.at("memory_source").get<std::string>());
  add("locked memory", shown("locked_memory_bytes", human_bytes));
  add("open files", shown("open_files", commas));
  add("/dev/shm", shown("dev_shm_bytes", human_bytes) + " free; only NCCL uses it");

  title = "gpus";
  for (const Json& gpu : report.at("gpus")) {
    add(gpu.at("device").get<std::string>(),
        fmt::format("{}, {} of {} free{}", gpu.at("name").get<std::string>(),
                    human_bytes(gpu.at("free_bytes")), human_bytes(gpu.at("total_bytes")),
                    gpu.at("taken") ? "; a job holds it, so it is not tested" : ""));
  }
  if (report.at("gpus").empty()) add("none", report.at("why_no_gpu"));
  return text;
}

/// Prints this build's versions, the host's devices and limits, and each device's self-test.
int run_doctor(bool json, const std::stop_token& interrupt) {
  Json report{{"format_version", 1},
              {"versions", {{"millrace", version()}, {"grpc", grpc::Version()}}},
              {"limits", limits()}};
  report.update(ask_trainer("host", interrupt), /*merge_objects=*/true);
  if (!json) fmt::print("{}", host_text(report));

  std::vector<std::string> devices{"cpu"};
  for (const Json& gpu : report.at("gpus")) {
    if (!gpu.at("taken")) devices.push_back(gpu.at("device"));
  }
  bool passed = true;
  for (const std::string& device : devices) {
    std::fflush(stdout);
    const Json& checks = report["self_tests"][device] = self_test(device, interrupt);
    std::string_view title = device;
    for (const Json& check : checks) {
      passed = passed && check.at("result") != "FAILED";
      if (json) continue;
      fmt::print("{:<10}{:<8}{}: {}\n", std::exchange(title, ""),
                 check.at("result").get<std::string>(), check.at("name").get<std::string>(),
                 check.at("detail").get<std::string>());
    }
  }
  report["passed"] = passed;
  if (json) fmt::print("{}\n", report.dump(2));
  return passed ? 0 : exit_status(Kind::kFailed);
}

}  // namespace

void add_doctor_command(CLI::App& app, Commands& commands) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Show versions, devices and limits, and test each device");
  const CLI::Option* const json = command.add_flag("--json", "Print the report as one JSON object");
  commands[&command] = [json](const std::stop_token& interrupt) {
    return run_doctor(json->count() > 0, interrupt);
  };
}

}  // namespace millrace
