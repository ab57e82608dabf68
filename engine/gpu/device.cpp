#include "engine/gpu/device.h"

#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace millrace {

std::string name_of(Device device) {
  return device.is_gpu() ? fmt::format("cuda:{}", device.gpu) : "cpu";
}

Device parse_device(std::string_view text, std::string_view flag) {
  std::string word(text);
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "cpu") return kCpu;
  if (word.starts_with("cuda:")) word.erase(0, word.find(':') + 1);
  Device device;
  const char* const last = word.data() + word.size();
  const auto [end, error] = std::from_chars(word.data(), last, device.gpu);
  if (error != std::errc() || end != last || !device.is_gpu()) {
    fail(Kind::kInvalid, "{} has {}. Give cpu, or a GPU's number, as in 1 or cuda:1.", flag,
         excerpt(text));
  }
  return device;
}

std::string Gpu::title() const {
  return fmt::format("{} ({})", name_of(device), name);
}

const Gpu& GpuList::at(Device device) const {
  const auto found = std::ranges::find(gpus, device, &Gpu::device);
  if (found != gpus.end()) return *found;
  if (gpus.empty()) fail(Kind::kInvalid, "there is no {}: {}", name_of(device), why_none);
  fail(Kind::kInvalid,
       "there is no {}: this host has {}, numbered from 0 within CUDA_VISIBLE_DEVICES.",
       name_of(device), counted(gpus.size(), "GPU"));
}

}  // namespace millrace
