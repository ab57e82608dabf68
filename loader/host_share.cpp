#include "loader/host_share.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <ranges>
#include <sstream>

#include "base/error.h"
#include "base/version.h"
#include "engine/dataset/fingerprint.h"
#include "loader/channel.h"

namespace millrace {
namespace {

/// An abstract socket has no permissions, so both ends check.
bool is_same_user(const UniqueFd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

sockaddr_un address_for(const std::string& key) {
  const std::string all = fmt::format("{} {} {}", full_version(), geteuid(), key);
  sockaddr_un address{AF_UNIX, {}};
  ("millrace-" + digest_of(std::as_bytes(std::span(all))))
      .copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return address;
}

}  // namespace

HostShare::HostShare() : thread_([this](const std::stop_token& stop) { answer(stop); }) {}

void HostShare::get(const std::string& key, Segments& all,
                    const std::function<void(Segments&)>& load) {
  const sockaddr_un name = address_for(key);
  const auto* const address = reinterpret_cast<const sockaddr*>(&name);
  Segments some;
  // A holder may end, or fail to load, at any moment.
  for (int tries = 0; tries < 100; ++tries) {
    UniqueFd own(socket(AF_UNIX, SOCK_STREAM, 0));
    if (bind(own.get(), address, sizeof(name)) == 0 && listen(own.get(), SOMAXCONN) == 0) {
      fcntl(own.get(), F_SETFL, O_NONBLOCK);
      load(some);
      offer(std::move(own), some, all);
      return;
    }
    if (connect(own.get(), address, sizeof(name)) != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      continue;
    }
    if (!is_same_user(own)) break;
    std::optional<Channel::Message> message = Channel(std::move(own)).receive();
    if (!message) continue;
    std::istringstream lines(message->text);
    auto file = message->files.begin();
    for (std::string line; std::getline(lines, line);) some.adopt(line, std::move(*file++));
    offer(std::move(*file), some, all);
    return;
  }
  // The name is another program's.
  load(some);
  offer({}, some, all);
}

void HostShare::offer(UniqueFd listener, const Segments& some, Segments& all) {
  Offer added{std::move(listener), {}, {}};
  for (const auto& [name, file] : some.files()) {
    UniqueFd copy(dup(file.get()));
    if (copy.get() < 0) fail_errno(Kind::kFailed, "keep", name);
    added.names += name + "\n";
    added.files.push_back(copy.get());
    all.adopt(name, std::move(copy));
  }
  added.files.push_back(added.listener.get());
  const std::scoped_lock lock(mutex_);
  offers_.push_back(std::move(added));
}

void HostShare::answer(const std::stop_token& stop) {
  std::vector<const Offer*> known;
  std::vector<pollfd> watched;
  while (!stop.stop_requested()) {
    {
      const std::scoped_lock lock(mutex_);
      for (const Offer& each : offers_ | std::views::drop(known.size())) {
        known.push_back(&each);
        watched.push_back({each.listener.get(), POLLIN, 0});
      }
    }
    if (poll(watched.data(), watched.size(), 50) <= 0) continue;
    for (std::size_t i = 0; i < known.size(); ++i) {
      if (watched[i].revents == 0) continue;
      UniqueFd caller(accept(watched[i].fd, nullptr, nullptr));
      if (is_same_user(caller)) Channel(std::move(caller)).send(known[i]->names, known[i]->files);
    }
  }
}

}  // namespace millrace
