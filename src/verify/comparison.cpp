#include "verify/comparison.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace tpuport::verify {
namespace {

constexpr double kTolerance = 1e-5;
// For a model that is cast to a 16-bit type, so that there is no autocast to switch off.
constexpr double kHalfTolerance = 5e-2;
// Rounding errors of large terms end up in small results, such as a gradient that is truly zero.
constexpr double kShareOfLargest = 2e-2;
// Adaptive optimizers divide by small gradients. An update is a small part of a weight, so this is
// still far stricter than the tolerance for weights.
constexpr double kLeewayOfUpdates = 10;
constexpr double kRoundingMargin = 4;
constexpr std::size_t kStepsForPeriodicWork = 10;
constexpr std::size_t kLongestAccumulation = 128;

double largest_length(const Snapshot& snapshot) {
  double largest = 0;
  for (const NamedTensor& tensor : snapshot.tensors)
    largest = std::max(largest, length(tensor.value));
  return largest;
}

std::size_t steps_to_second_update(const Timeline& timeline) {
  std::size_t updates = 0;
  for (std::size_t i = 0; i < timeline.steps().size(); ++i) {
    if (timeline.steps()[i].updates && ++updates == 2) return i + 1;
  }
  const bool will_update = timeline.trains() && timeline.trace().first(Kind::optimizer) != nullptr;
  return will_update ? 2 * kLongestAccumulation : kWarmUpSteps;
}

bool uses_half(const Trace& trace) {
  return trace.first(Kind::half_precision) != nullptr ||
         std::ranges::any_of(trace.calls(), [](const Call& call) { return call.value.is_half(); });
}

class Comparer {
 public:
  explicit Comparer(const Evidence& evidence)
      : evidence_(evidence),
        port_(evidence.port.trace),
        reference_(evidence.reference.trace),
        tolerance_(uses_half(port_) || uses_half(reference_) ? kHalfTolerance : kTolerance) {}

  std::vector<Difference> compare() && {
    const Timeline timeline(port_);
    const std::size_t last_step = compared_steps(timeline, evidence_.steps);
    for (const Snapshot& snapshot : port_.snapshots()) {
      const std::size_t step = timeline.step_at(snapshot.position - 1);
      const Snapshot* expected = reference_.snapshot(snapshot.quantity, snapshot.id);
      if (step > last_step || expected == nullptr) continue;
      const Difference common{snapshot.quantity, step, snapshot.id, snapshot.at};
      compare_snapshots(common, snapshot, *expected);
      if (snapshot.quantity == Quantity::weights) compare_losses(common);
    }
    return std::move(differences_);
  }

 private:
  void compare_losses(Difference difference) {
    const auto loss = port_.loss(difference.id);
    const auto expected = reference_.loss(difference.id);
    if (!loss || !expected || !std::isfinite(*loss) || !std::isfinite(*expected)) return;
    difference.quantity = Quantity::loss;
    difference.size = std::abs(*expected);
    difference.error = std::abs(*loss - *expected);
    for (const Run& run : evidence_.jittered) {
      const double moved = std::abs(run.trace.loss(difference.id).value_or(*expected) - *expected);
      difference.rounding = std::max(difference.rounding, moved);
    }
    add(difference, 0);
  }

  void compare_snapshots(const Difference& common, const Snapshot& actual,
                         const Snapshot& expected) {
    const double floor = kShareOfLargest * tolerance_ * largest_length(expected);
    for (const NamedTensor& wanted : expected.tensors) {
      Difference difference = common;
      difference.tensor = actual.find(wanted.key);
      if (difference.tensor == nullptr && common.quantity == Quantity::gradients) {
        difference.tensor = weight(port_, common.id, wanted.key);
        difference.is_missing = true;
      }
      // A port may rename a layer, or pad what it gives the model.
      if (difference.tensor == nullptr || difference.tensor->value.shape != wanted.value.shape)
        continue;
      difference.size = length(wanted.value);
      difference.error = difference.is_missing ? difference.size
                                               : distance(difference.tensor->value, wanted.value);
      difference.rounding = rounding_of(expected, wanted);
      if (common.quantity == Quantity::gradients)
        note_gradient(wanted.key, difference.size <= floor);
      if (!follows_from_noise(difference)) add(difference, floor + storage_error(difference));
    }
  }

  void note_gradient(const std::string& key, bool is_noise) {
    (is_noise ? noisy_gradients_ : true_gradients_).insert(key);
  }

  /// Adam scales a gradient that is only rounding error up to a full step of random sign.
  [[nodiscard]] bool follows_from_noise(const Difference& difference) const {
    const std::string& key = difference.tensor->key;
    const bool is_trained =
        difference.quantity == Quantity::update || difference.quantity == Quantity::weights;
    return is_trained && noisy_gradients_.contains(key) && !true_gradients_.contains(key);
  }

  /// An update is a difference of weights, and no more exact than they are.
  [[nodiscard]] double storage_error(const Difference& difference) const {
    if (difference.quantity != Quantity::update) return 0;
    double size = 0;
    for (const Snapshot& snapshot : reference_.snapshots()) {
      const NamedTensor* stored =
          snapshot.quantity == Quantity::weights ? snapshot.find(difference.tensor->key) : nullptr;
      if (stored != nullptr) size = std::max(size, length(stored->value));
    }
    return size * (difference.tensor->value.is_half() ? 0x1p-7 : 0x1p-22);
  }

  static const NamedTensor* weight(const Trace& trace, int backward, const std::string& key) {
    const Snapshot* weights = trace.snapshot(Quantity::weights, backward);
    return weights == nullptr ? nullptr : weights->find(key);
  }

  [[nodiscard]] double rounding_of(const Snapshot& expected, const NamedTensor& wanted) const {
    double rounding = 0;
    for (const Run& run : evidence_.jittered) {
      const Snapshot* snapshot = run.trace.snapshot(expected.quantity, expected.id);
      const NamedTensor* moved = snapshot == nullptr ? nullptr : snapshot->find(wanted.key);
      if (moved != nullptr) rounding = std::max(rounding, distance(moved->value, wanted.value));
    }
    return rounding;
  }

  void add(Difference difference, double floor) {
    const double leeway = difference.quantity == Quantity::update ? kLeewayOfUpdates : 1;
    difference.allowed =
        leeway * tolerance_ * difference.size + floor + kRoundingMargin * difference.rounding;
    differences_.push_back(difference);
  }

  const Evidence& evidence_;
  const Trace& port_;
  const Trace& reference_;
  double tolerance_;
  std::set<std::string> noisy_gradients_;
  std::set<std::string> true_gradients_;
  std::vector<Difference> differences_;
};

}  // namespace

bool has_first_updates(const Timeline& timeline) {
  return timeline.finished_steps() >= steps_to_second_update(timeline);
}

std::size_t compared_steps(const Timeline& port, std::size_t steps) {
  const std::size_t wanted =
      std::max(std::min(steps, kStepsForPeriodicWork), steps_to_second_update(port));
  return std::min(wanted, port.trace().is_over() ? port.steps().size() : port.finished_steps());
}

std::vector<Difference> compare(const Evidence& evidence) {
  return Comparer(evidence).compare();
}

}  // namespace tpuport::verify
