#pragma once

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace millrace {

/// Each file's bytes, by its name.
using Files = std::map<std::string, std::string>;

/// Damages small files at random. MILLRACE_FUZZ_ROUNDS sets how often, and --gtest_random_seed how.
class Fuzzer {
 public:
  Fuzzer();

  /// `attempt` returns its refusal, if there is one. It must take each sample as it is.
  void run(const std::vector<Files>& samples,
           const std::function<std::string(const Files&)>& attempt);

  std::size_t below(std::size_t bound) { return random_() % bound; }

 private:
  void damage(std::string& bytes);

  std::mt19937_64 random_;
};

}  // namespace millrace
