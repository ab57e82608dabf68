#pragma once

#include <CLI/CLI.hpp>
#include <cstdint>
#include <optional>
#include <string>

#include "base/file.h"
#include "services/api/job_state.h"
#include "services/rpc/endpoint.h"

namespace millrace {

// Flags that several programs share. Each command writes into the struct as it parses.

/// Refuses --token, which as an unknown flag would be echoed in the error with its value.
void refuse_token_flag(CLI::App& command);

/// The token and TLS.
struct SecurityFlags {
  void add_for_server(CLI::App& command);

  /// These may also come from the environment.
  void add_for_client(CLI::App& command);

  /// Reads the files that the flags name. Refuses to let a token cross a network in clear text,
  /// unless --plaintext says so.
  Endpoint endpoint(const Address& address) const;

  /// The same for the address of a server's `flag`. Refuses to serve other hosts without a token,
  /// unless that is asked for. `could` says what anybody then could do.
  Endpoint server_endpoint(const std::string& address, std::string_view flag,
                           std::string_view could) const;

  /// The same for a client, which on loopback finds a token that it was not given.
  Endpoint client_endpoint(const Address& address) const;

  std::string token_file;
  std::string authority;
  std::string certificate;
  std::string key;
  std::string server_name;
  bool tls = false;
  bool plaintext = false;
  bool insecure = false;
};

/// Logs that there is no token, and what anybody can therefore do, or that it is short.
void warn_of_weak_security(const Endpoint& listen, std::string_view can);

/// Of `millrace serve` and millrace-coordinator.
struct CoordinatorFlags {
  void add_to(CLI::App& command);

  Endpoint endpoint() const { return security.server_endpoint(listen, "--listen", "run jobs"); }

  std::string listen = kDefaultServer;
  std::string state = kDefaultState;
  std::string data_root;
  std::int64_t most_queued = 100'000;
  int dataset_grace = 600;
  int node_timeout = 30;
  int stop_seconds = kGraceAfterCancel.count();
  int metrics_linger = 120;
  SecurityFlags security;

  static constexpr const char* kDefaultState = "millrace-state";
};

/// Of `millrace serve` and millrace-node.
struct NodeFlags {
  void add_to(CLI::App& command);

  std::string name;
  std::optional<int> cores;
  std::optional<std::uint64_t> memory_limit;
  std::string worker_ports;
  std::string collective_interface;
};

/// The full path of --data-root, which must be a folder. Empty means the current one.
Path data_root_from(const std::string& flag);

/// The full path of --state. It is made if need be. From then on, what this process and its
/// children create is for their owner alone.
Path state_folder_from(const std::string& flag);

}  // namespace millrace
