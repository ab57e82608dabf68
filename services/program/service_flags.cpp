#include "services/program/service_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "services/api/plain_text.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

constexpr const char* kSecurityGroup = "Security";
constexpr std::size_t kLongestToken = 1024;

CLI::Option* add_file_flag(CLI::App& command, const std::string& name, std::string& path,
                           const std::string& help) {
  return command.add_option(name, path, help)->type_name("FILE")->group(kSecurityGroup);
}

void add_token_flags(CLI::App& command, SecurityFlags& flags) {
  refuse_token_flag(command);
  command.add_flag("--plaintext", flags.plaintext, "Let the token cross a network without TLS")
      ->envname("MILLRACE_PLAINTEXT")
      ->group(kSecurityGroup);
  add_file_flag(command, "--token-file", flags.token_file,
                fmt::format("A file with the token, in place of ${}", kTokenVariable))
      ->envname("MILLRACE_TOKEN_FILE");
}

/// No message shows any part of it.
std::string read_token(const std::string& file) {
  if (!file.empty() && !entry_exists(file))
    fail(Kind::kInvalid, "--token-file names no file. Give the path of one that holds the token.");
  const std::string text =
      file.empty() ? token_from_environment() : InputFile(file).read_text(kMiB);
  const std::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, kByteOrderMark));
  if (token.empty() && !file.empty())
    fail(Kind::kInvalid, "{} is empty. Make a token with `openssl rand -hex 32`.", file);
  if (token.size() > kLongestToken || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    fail(Kind::kInvalid,
         "the token in {} must be one word of up to {} ASCII characters, such as `openssl rand "
         "-hex 32` makes.",
         file.empty() ? kTokenVariable : file, kLongestToken);
  }
  return std::string(token);
}

std::string read_pem(const std::string& file, std::string_view label) {
  if (file.empty()) return "";
  std::string text = InputFile(file).read_text(16 * kMiB);
  if (text.find(fmt::format("{}-----", label)) == std::string::npos)
    fail(Kind::kInvalid, "{} has no \"BEGIN {}\" line. Give a file in PEM format.", file, label);
  // OpenSSL would stop to ask for it.
  if (text.find("ENCRYPTED") != std::string::npos)
    fail(Kind::kInvalid, "{} has a passphrase. `openssl pkey` writes a copy without.", file);
  return text;
}

}  // namespace

void refuse_token_flag(CLI::App& command) {
  const auto refuse = [](const std::string& /*token*/) {
    fail(Kind::kInvalid,
         "there is no --token, since any user of this host can read a command line. Use "
         "--token-file, or set {}.",
         kTokenVariable);
  };
  command.add_option_function<std::string>("--token", refuse)->trigger_on_parse()->group("");
}

void SecurityFlags::add_for_server(CLI::App& command) {
  command.add_flag("--insecure", insecure, "Serve without a token, so that anybody may call")
      ->group(kSecurityGroup);
  add_token_flags(command, *this);
  CLI::Option* const own =
      add_file_flag(command, "--tls-cert", certificate, "Serve TLS with this certificate chain");
  own->needs(add_file_flag(command, "--tls-key", key, "Its private key")->needs(own));
  add_file_flag(command, "--tls-client-ca", authority,
                "Demand client certificates that this authority signed")
      ->needs(own);
}

void SecurityFlags::add_for_client(CLI::App& command) {
  add_token_flags(command, *this);
  command.add_flag("--tls", tls, "Use TLS, and trust the system's authorities")
      ->envname("MILLRACE_TLS")
      ->group(kSecurityGroup);
  add_file_flag(command, "--tls-ca", authority, "Use TLS, and trust this authority")
      ->envname("MILLRACE_TLS_CA");
  CLI::Option* const own =
      add_file_flag(command, "--tls-cert", certificate, "A certificate, for mutual TLS")
          ->envname("MILLRACE_TLS_CERT");
  own->needs(add_file_flag(command, "--tls-key", key, "Its private key")
                 ->envname("MILLRACE_TLS_KEY")
                 ->needs(own));
  command
      .add_option("--tls-server-name", server_name,
                  "The name in the server's certificate, if not its address")
      ->type_name("NAME")
      ->envname("MILLRACE_TLS_SERVER_NAME")
      ->group(kSecurityGroup);
}

Endpoint SecurityFlags::endpoint(const Address& address) const {
  Endpoint endpoint{.address = address, .token = read_token(token_file), .keep_alive = true};
  if (tls || !authority.empty() || !certificate.empty() || !server_name.empty()) {
    endpoint.tls = {read_pem(authority, "CERTIFICATE"), read_pem(certificate, "CERTIFICATE"),
                    read_pem(key, "PRIVATE KEY"), server_name};
  }
  if (!address.is_loopback() && !endpoint.token.empty() && !endpoint.tls && !plaintext) {
    fail(Kind::kInvalid,
         "{} is not on loopback, so without TLS the token would cross the network in clear text.\n"
         "Give the server --tls-cert and --tls-key, and its clients and nodes --tls-ca. On a "
         "network that you trust, give them all --plaintext instead.",
         address.text());
  }
  return endpoint;
}

Endpoint SecurityFlags::server_endpoint(const std::string& address, std::string_view flag,
                                        std::string_view could) const {
  Endpoint server = endpoint(parse_address(address, flag));
  if (!server.address.is_loopback() && server.token.empty() && !insecure) {
    fail(Kind::kInvalid,
         "{} {} is open to other hosts, and there is no token, so anybody could {}.\n"
         "Make one with `openssl rand -hex 32 > token` and add --token-file token, or add "
         "--insecure.",
         flag, address, could);
  }
  return server;
}

void warn_of_weak_security(const Endpoint& listen, std::string_view can) {
  constexpr std::size_t kShortToken = 16;
  if (listen.token.empty()) {
    spdlog::warn("there is no token: anybody who can reach {} can {}", listen.address.text(), can);
  } else if (listen.token.size() < kShortToken) {
    spdlog::warn("the token is short enough to be guessed");
  }
}

Endpoint SecurityFlags::client_endpoint(const Address& address) const {
  Endpoint server = endpoint(address);
  server.finds_token = server.token.empty() && address.is_loopback();
  return server;
}

void CoordinatorFlags::add_to(CLI::App& command) {
  command.add_option("--listen", listen, "Where to serve the API")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  command.add_option("--state", state, "The folder for the job database and the jobs' files")
      ->type_name("DIR")
      ->capture_default_str();
  command
      .add_option("--data-root", data_root, "Jobs read only below this folder [the current one]")
      ->type_name("DIR");
  const auto number = [&](const char* name, auto& to, const char* type, int least, int most,
                          const char* help) {
    decimal(command.add_option(name, to, help))
        ->check(CLI::Range(least, most).description(""))
        ->type_name(type)
        ->capture_default_str();
  };
  number("--max-queued", most_queued, "N", 1, 10'000'000, "The most jobs that may wait");
  number("--dataset-grace", dataset_grace, "SECONDS", 0, INT32_MAX,
         "How long a node that has joined may lack a queued job's dataset before the job fails");
  number("--node-timeout", node_timeout, "SECONDS", 1, 86'400,
         "How long a silent node keeps its jobs, and a job waits for a lost one");
  number("--stop-seconds", stop_seconds, "SECONDS", 1, 86'400,
         "How long a job that is stopped has to finish its batch and make a checkpoint");
  number("--metrics-linger", metrics_linger, "SECONDS", 0, 86'400,
         "How long a job that has ended stays in /metrics");
  security.add_for_server(command);
}

void NodeFlags::add_to(CLI::App& command) {
  constexpr const char* kGroup = "Node";
  command.add_option("--node-name", name, "Its name [the host's]")
      ->type_name("NAME")
      ->group(kGroup);
  decimal(command.add_option("--cores", cores, "The cores that its jobs share [all]"))
      ->check(CLI::Range(1, 65'536).description(""))
      ->type_name("N")
      ->group(kGroup);
  sized(command.add_option("--memory-limit", memory_limit,
                           "The memory that its jobs and datasets share, as in 64G [what is free]"))
      ->group(kGroup);
  command
      .add_option("--worker-metrics-ports", worker_ports,
                  "Ports for the workers' /metrics [any free ones]")
      ->type_name("FIRST-LAST")
      ->group(kGroup);
  command
      .add_option("--collective-interface", collective_interface,
                  "The network interface, as in eth0, on which its trainers meet those of other "
                  "hosts, unauthenticated [none: only jobs of one host]")
      ->type_name("NAME")
      ->group(kGroup);
}

Path data_root_from(const std::string& flag) {
  Path root = full_path(flag.empty() ? "." : flag);
  check_label("--data-root", root.native(), PATH_MAX);
  if (std::error_code error; !std::filesystem::is_directory(root, error))
    fail(Kind::kInvalid, "--data-root {} is not a folder. Give the one that holds the datasets.",
         flag);
  // Service managers start programs there.
  if (flag.empty() && root == "/")
    fail(Kind::kInvalid, "the current folder is /, so jobs could read any file. Give --data-root.");
  return root;
}

Path state_folder_from(const std::string& flag) {
  Path folder = full_path(flag);
  check_label("--state", folder.native(), PATH_MAX);
  umask(S_IRWXG | S_IRWXO);
  create_folder(folder);
  return folder;
}

}  // namespace millrace
