#pragma once

#include <unistd.h>

#include <string>

#include "base/error.h"
#include "services/rpc/endpoint.h"

namespace millrace {

/// Keeps a server's own token where its owner's clients look, for as long as this lives. A token
/// lasts for one start, so whoever listens on the port afterwards learns nothing from a client.
class GeneratedToken {
 public:
  /// For a server that has bound the port. Call it with a umask that shuts others out.
  GeneratedToken(const Address& server, const std::string& token)
      : file_(generated_token_file(server)) {
    try {
      create_folder(file_.parent_path());
      write_atomically(file_, token + "\n");
    } catch (const Error& error) {
      fail(Kind::kInvalid,
           "the server cannot keep a token for its clients: {}\nSet HOME to a folder that it can "
           "write, or give it a token with --token-file.",
           error.what());
    }
  }
  GeneratedToken(const GeneratedToken&) = delete;
  GeneratedToken& operator=(const GeneratedToken&) = delete;
  ~GeneratedToken() { unlink(file_.c_str()); }

  const Path& file() const { return file_; }

 private:
  Path file_;
};

}  // namespace millrace
