#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "importers/options.h"

namespace millrace::importers {

/// The edges stored are those read and added, less those dropped.
struct Counts {
  std::uint64_t edges_read = 0;
  std::uint64_t reverse_edges_added = 0;
  std::uint64_t duplicates_dropped = 0;
  std::uint64_t duplicates_kept = 0;
  std::uint64_t self_loops_dropped = 0;
  std::uint64_t self_loops_kept = 0;
  std::uint64_t isolated_nodes = 0;
  std::uint64_t nodes_without_features = 0;
  std::uint64_t cells_filled = 0;
  std::uint64_t unlabelled_nodes = 0;
};

/// Everything that an import decided or dropped.
struct Report {
  struct Decision {
    std::string topic;
    std::string text;
    std::string entry = {};  ///< In a typed dataset, what it is about: "nodes users".
  };

  std::vector<Decision> decisions = {};
  std::vector<std::string> warnings = {};
  Counts counts = {};
  bool undirected = false;
  bool weighted = false;
  std::uint64_t max_degree = 0;
  std::set<Ambiguity> accepted;

  /// Refuses, unless the user has accepted the doubt. `advice` says how to mend the files, and ends
  /// with the condition on which to accept them: "If they are two nodes".
  void ask(Ambiguity ambiguity, std::string_view finding, std::string_view advice) {
    if (!accepted.contains(ambiguity)) {
      fail(Kind::kInvalid, "{}\n{}, pass --accept {}.", finding, advice,
           kAmbiguityNames.at(static_cast<std::size_t>(ambiguity)));
    }
    note("accepted", "{}", finding);
  }

  template <class... Args>
  void note(std::string topic, fmt::format_string<Args...> format, Args&&... args) {
    decisions.push_back({std::move(topic), fmt::format(format, std::forward<Args>(args)...)});
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    warnings.push_back(fmt::format(format, std::forward<Args>(args)...));
  }
};

}  // namespace millrace::importers
