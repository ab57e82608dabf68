#include "services/common/endpoint.h"

#include <fmt/format.h>

#include <cstdlib>
#include <random>

namespace millrace {

std::string token_from_environment(const char* variable) {
  const char* const token = secure_getenv(variable);
  return token ? token : "";
}

std::string random_hex(int digits) {
  std::random_device device("/dev/urandom");
  std::string text;
  for (int i = 0; i < digits; ++i) text += fmt::format("{:x}", device() % 16);
  return text;
}

}  // namespace millrace
