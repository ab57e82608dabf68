#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>

namespace millrace {

/// The latest few results of slow work, by key. Any thread may ask.
template <class T>
class Memo {
 public:
  explicit Memo(std::size_t capacity) : capacity_(capacity) {}

  /// `compute` runs without the lock.
  T get(const std::string& key, const std::function<T()>& compute) {
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [known, result] : results_) {
        if (known == key) return result;
      }
    }
    T result = compute();
    const std::scoped_lock lock(mutex_);
    results_.emplace_front(key, result);
    if (results_.size() > capacity_) results_.pop_back();
    return result;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::list<std::pair<std::string, T>> results_;
};

}  // namespace millrace
