#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "finding/finding.hpp"
#include "verify/sketch.hpp"

namespace tpuport::verify {

/// A line of the user's code.
struct Place {
  /// Absolute; empty if there was no such line on the stack.
  std::string path;
  std::uint32_t line = 0;

  auto operator<=>(const Place&) const = default;
};

struct Stack {
  /// The user's frames, innermost first.
  std::vector<Place> frames;
  /// The headers of the loops that are running in those frames, innermost first.
  std::vector<Place> loops;
  /// How many frames the innermost loop spans, its own included.
  std::size_t frames_in_loop = 0;

  [[nodiscard]] Place innermost() const { return frames.empty() ? Place{} : frames.front(); }
  /// The innermost frame if the user's code has no loop running.
  [[nodiscard]] Place innermost_loop() const { return loops.empty() ? innermost() : loops.front(); }
};

/// Numbered in order of first sight; 0 is the empty stack.
using StackId = int;

/// The comments name the fields of Event that each kind uses, beside `time` and `at`.
enum class Kind : std::uint8_t {
  protection,        // name: how the user's files are protected
  end,               //
  error,             // name: the exception's type; text
  optimizer,         // id
  forward,           // id and name: the model; device; with_gradients
  backward,          // id: counts from 0; device
  loss,              // id: the backward pass; value
  update,            // id: the optimizer
  holdings,          // name: the optimizer; count: its tensors; unused: those no model has
  loader,            // count: its items; shuffles; drops_last
  batch,             //
  epoch_end,         //
  shortened,         //
  shapes,            // id: a source of data; name: its path, if it is a file; text: JSON
  save,              // needs_xla
  weights,           // text: a digest of the final ones
  files,             // those that follow are all that the script has written so far
  file,              // name: its path; text: a digest; count: its lines
  generator,         // name: a kind of randomness that a checkpoint may miss
  barrier,           //
  execution,         // name: its cause; text: the graph's hash; count: its nodes; compiled
  read,              // name: the call; count: transfers; in_fallback
  fallback,          // name: the operation; count
  upload,            // text: the shape; id: the stack of the host code that made that shape
  half_precision,    // name: the type, at its first use on XLA
  autocast,          // name: the type; device
  autocast_skipped,  // text: the test for CUDA; certain
  resident,          // name: a role; value: its bytes on the device at the next execution
  repeated,          // count: how many more steps like this one a capture skipped
  spread,            // name: what the chips share; value, or count and with_gradients for rows
  compile,           // name: a JAX function; id: 0 if it is JAX's own; cause, text: what changed
  norm,              // name: "weights", "gradients" or "input"; id: the backward pass; value
  guess,             // a dry capture made up a value
};

struct Event {
  Kind kind = Kind::end;
  /// Seconds since the process started.
  double time = 0;
  StackId at = 0;
  int id = 0;
  int count = 0;
  int unused = 0;
  double value = 0;
  std::string name;
  std::string text;
  std::string device;
  std::string cause;
  bool with_gradients = false;
  bool compiled = false;
  bool in_fallback = false;
  bool shuffles = false;
  bool drops_last = false;
  bool needs_xla = false;
  bool certain = false;
};

struct NamedTensor {
  /// The same in the original and the port.
  std::string key;
  std::string label;
  /// The key of an earlier weight that is the same object.
  std::string tied_to;
  /// Where its layer was made, and moved to XLA.
  StackId made_at = 0;
  StackId moved_at = 0;
  Sketch value;
};

enum class Quantity : std::uint8_t { weights, buffers, gradients, update, output, loss };

struct Snapshot {
  Quantity quantity = Quantity::weights;
  /// Which backward pass, update or (for an output) forward pass, from 0.
  int id = 0;
  StackId at = 0;
  /// How many events came before.
  std::size_t position = 0;
  std::vector<NamedTensor> tensors;

  [[nodiscard]] const NamedTensor* find(std::string_view key) const;
};

/// One torch call of the first pass.
struct Call {
  std::string name;
  StackId at = 0;
  /// The library layer that made the call, if one did, and where that layer was made.
  std::string layer;
  StackId made_at = 0;
  /// The earlier calls whose results it took.
  std::vector<std::size_t> inputs;
  Sketch value;
  std::optional<Sketch> gradient;
};

/// What the probe recorded in one run, so far.
class Trace {
 public:
  /// Takes the next bytes of the trace file, which may end in the middle of a line.
  void append(std::string_view bytes);

  [[nodiscard]] const std::vector<Event>& events() const { return events_; }
  [[nodiscard]] const std::vector<Snapshot>& snapshots() const { return snapshots_; }
  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }
  [[nodiscard]] const Stack& stack(StackId id) const;

  [[nodiscard]] auto all(Kind kind) const {
    return events_ | std::views::filter([kind](const Event& event) { return event.kind == kind; });
  }
  [[nodiscard]] std::size_t position_of(const Event& event) const {
    return static_cast<std::size_t>(&event - events_.data());
  }
  [[nodiscard]] const Event* first(Kind kind) const;
  [[nodiscard]] std::size_t count(Kind kind) const;
  [[nodiscard]] const Snapshot* snapshot(Quantity quantity, int id) const;
  /// The loss of a backward pass; NaN if it was not finite.
  [[nodiscard]] std::optional<double> loss(int backward) const;
  /// Whether the script ended by itself, well or not.
  [[nodiscard]] bool is_over() const;

  [[nodiscard]] finding::Location locate(const Place& place) const;
  [[nodiscard]] finding::Location locate(StackId id) const { return locate(stack(id).innermost()); }

 private:
  void add_line(std::string_view line);

  std::string unfinished_line_;
  std::vector<Event> events_;
  std::vector<Snapshot> snapshots_;
  std::vector<Call> calls_;
  std::map<StackId, Stack> stacks_;
  std::map<Place, std::string> line_texts_;
};

}  // namespace tpuport::verify
