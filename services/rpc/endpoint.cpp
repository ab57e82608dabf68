#include "services/rpc/endpoint.h"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <random>

namespace millrace {

std::string Endpoint::current_token() const {
  if (!finds_token) return token;
  const std::string text = read_system_file(generated_token_file(address));
  return text.substr(0, text.find('\n'));
}

Path generated_token_file(const Address& server) {
  const char* home = secure_getenv("HOME");
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 16'384> text{};
  if (!home || *home == '\0') {
    getpwuid_r(geteuid(), &user, text.data(), text.size(), &found);
    home = found ? user.pw_dir : "/";
  }
  // Several hosts may share a home.
  utsname host{};
  uname(&host);
  return Path(home) / ".millrace" /
         fmt::format("token-{}-{}:{}", host.nodename,
                     server.host == "localhost" ? "127.0.0.1" : server.host, server.port);
}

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
