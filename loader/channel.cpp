#include "loader/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace millrace {
namespace {

constexpr std::size_t kMostFiles = 32;

/// The start of a message.
struct Envelope {
  std::uint64_t length = 0;
  iovec data{&length, sizeof(length)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFiles * sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

/// Calls `move(done)` until so many bytes have been sent or received.
bool move_all(std::size_t bytes, const auto& move) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t moved = move(done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved < 0 && errno != EPIPE && errno != ECONNRESET)
      fail_errno(Kind::kFailed, "use", "the loader's socket");
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

}  // namespace

bool Channel::send(std::string_view text, std::span<const int> files) const {
  Envelope start{text.size()};
  cmsghdr* const rights = CMSG_FIRSTHDR(&start.header);
  rights->cmsg_len = CMSG_LEN(files.size_bytes());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::ranges::copy(std::as_bytes(files), reinterpret_cast<std::byte*>(CMSG_DATA(rights)));
  start.header.msg_controllen = files.empty() ? 0 : CMSG_SPACE(files.size_bytes());
  const int fd = socket_.get();
  return move_all(1, [&](std::size_t) { return sendmsg(fd, &start.header, MSG_NOSIGNAL); }) &&
         move_all(text.size(), [&](std::size_t done) {
           return ::send(fd, &text[done], text.size() - done, MSG_NOSIGNAL);
         });
}

std::optional<Channel::Message> Channel::receive() const {
  Envelope start;
  const int fd = socket_.get();
  if (!move_all(1, [&](std::size_t) { return recvmsg(fd, &start.header, MSG_WAITALL); }))
    return std::nullopt;
  Message message{std::string(start.length, '\0'), {}};
  if (const cmsghdr* const rights = CMSG_FIRSTHDR(&start.header)) {
    std::vector<int> files((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(files.data(), CMSG_DATA(rights), files.size() * sizeof(int));
    for (const int file : files) message.files.emplace_back(file);
  }
  if ((start.header.msg_flags & MSG_CTRUNC) != 0)
    fail(Kind::kFailed, "the loader has too many files open. Raise `ulimit -n`.");
  const auto read_text = [&](std::size_t done) {
    return recv(fd, &message.text[done], start.length - done, 0);
  };
  if (!move_all(start.length, read_text)) return std::nullopt;
  return message;
}

bool Channel::is_ready(int milliseconds) const {
  pollfd watched{socket_.get(), POLLIN, 0};
  return poll(&watched, 1, milliseconds) > 0;
}

bool Channel::has_hung_up() const {
  pollfd watched{socket_.get(), POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace millrace
