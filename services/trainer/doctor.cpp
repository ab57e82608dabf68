#include "services/trainer/doctor.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "engine/collective/collective.h"
#include "engine/gpu/leases.h"
#include "engine/nn/learner.h"
#include "worker/self_test.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

Json describe_host() {
  const GpuList list = survey_gpus();
  Json gpus = Json::array();
  for (const Gpu& gpu : list.gpus) {
    gpus.push_back({{"device", name_of(gpu.device)},
                    {"name", gpu.name},
                    {"total_bytes", gpu.total_bytes},
                    {"free_bytes", gpu.free_bytes},
                    {"taken", gpu.taken}});
  }
  return {{"versions",
           {{"libtorch", libtorch_version()},
            {"matrices", cpu_kernels_name()},
            {"ucc", ucc_version()},
            {"cuda", cuda_versions()},
            {"nccl", nccl_version()}}},
          {"gpus", gpus},
          {"why_no_gpu", gpus.empty() ? Json(list.why_none) : Json()}};
}

Json test_device(Device device) {
  GpuLeases leases;
  if (device.is_gpu()) leases.take(list_gpus().at(device));
  Json checks = Json::array();
  for (const Check& check : self_test(device)) {
    checks.push_back({{"name", check.name}, {"result", check.verdict()}, {"detail", check.detail}});
  }
  return {{"checks", checks}};
}

}  // namespace

void write_doctor_report(std::string_view subject, int fd) {
  const Json report =
      subject == "host" ? describe_host() : test_device(parse_device(subject, "--doctor"));
  const std::string text = report.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (write(fd, text.data(), text.size()) != std::ssize(text))
    fail_errno(Kind::kFailed, "write", "the doctor's report");
}

}  // namespace millrace
