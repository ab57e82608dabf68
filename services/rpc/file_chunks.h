#pragma once

#include <algorithm>
#include <span>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace millrace {

// A file as a stream of messages that have a `data` field.

/// Returns false if the peer has gone.
template <class Message, class Stream>
bool send_chunks(const InputFile& file, Stream& stream) {
  constexpr std::uint64_t kChunkBytes = 256 * kKiB;
  Message message;
  for (std::uint64_t at = 0; at < file.size(); at += kChunkBytes) {
    message.mutable_data()->resize(std::min(kChunkBytes, file.size() - at));
    file.read(at, std::span(*message.mutable_data()));
    if (!stream.Write(message)) return false;
  }
  return true;
}

/// Returns the bytes written, once the stream has ended.
template <class Message, class Stream>
std::uint64_t receive_chunks(Stream& stream, const OutputFile& file) {
  std::uint64_t at = 0;
  for (Message message; stream.Read(&message); at += message.data().size())
    file.write(at, std::span(message.data()));
  return at;
}

/// Whether this names a finished file, and can lead nowhere but into the folder that it is added
/// to.
inline bool is_file_name(const std::string& name) {
  return !name.empty() && name.size() <= 100 && name[0] != '.' && !name.ends_with(".partial") &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

inline void check_file_name(const std::string& name) {
  if (!is_file_name(name))
    fail(Kind::kInvalid, "{} is no artifact's name. Give a plain one, such as model.safetensors.",
         excerpt(name));
}

}  // namespace millrace
