#pragma once

#include <string>
#include <vector>

#include "report/figures.h"
#include "report/page.h"

namespace millrace {

struct ComparedRun {
  std::string name;
  Figures result;
  std::vector<Figures> history = {};  ///< Its epochs, if they are at hand.
};

/// Runs side by side. Those that predict the same thing share a table, in which the best validation
/// comes first. No test figure has a say.
class Comparison {
 public:
  explicit Comparison(std::vector<ComparedRun> runs);

  std::string text() const;
  Figures json() const;
  HtmlPage page() const;

 private:
  struct Group {
    std::string subject;
    std::vector<ComparedRun> runs = {};
    std::string metric = {};
    Cells options = {};  ///< The keys of those that differ.
    Cells notes = {};

    void rank();
    TextTable table() const;
    /// For each run, a letter that runs with the same digest share. Empty where it has none.
    Cells letters(const std::string& digest) const;
    bool differ_in(const std::string& digest) const;
  };

  std::vector<Group> groups_;
};

}  // namespace millrace
