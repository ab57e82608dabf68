#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "base/file.h"

namespace millrace {

/// Digests of a dataset's parts, by name, which are equal for its copies on any host. Checkpoints
/// store them, so neither a name nor a way of computing one may change.
using Fingerprint = std::map<std::string, std::string>;

/// Of every byte.
std::string digest_of(std::span<const std::byte> bytes, const std::stop_token& stop = {});

/// Of 1,024 evenly spaced pieces of 16 KiB, and so of all of a file of up to 16 MiB.
std::string sampled_digest_of(const InputFile& file, const std::stop_token& stop = {});

/// The first part that both have a digest of and that differs.
std::optional<std::string> first_difference(const Fingerprint& one, const Fingerprint& other);

}  // namespace millrace
