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
#include "verify/trace/sketch.hpp"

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
  network,           // without a name, it was closed; name: a host that the script tried to reach
  gpu_query,         // the original asked whether there is a GPU; name: a made-up fact about it
  end,               //
  error,             // name: the exception's type; text; cause: the library's line
  ported,            // the script has imported anydevice
  ran,               // name: a file; count: a line of it that was watched
  ranks,             // count: how many are started; certain: the others have traces too
  rank,              // id: that of this trace, from here on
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
  file,              // name: its path; text: a digest; count: its lines; certain: it was read;
                     // cause: why not, unless for its format
  printed,           // name: a text file, or empty for the terminal; text: one line
  generator,         // name: a kind of randomness that a checkpoint may miss
  barrier,           //
  execution,         // name: its cause; text: the graph's hash; count: its nodes; compiled;
                     // id: its collectives. The cause "link" is only the stand-in's for those
  read,              // name: the call; count: transfers; in_fallback
  fallback,          // name: the operation; count
  upload,            // text: the shape; id: the stack of the host code that made that shape
  half_precision,    // name: the type, at its first use on XLA
  products,          // name: a float32 one's precision; text: XLA's; certain: torch's is highest
  autocast,          // name: the type; device
  autocast_skipped,  // text: the test for CUDA; certain
  resident,          // name: a role; value: its bytes on the device at the next execution
  repeated,          // count: how many more steps like this one a capture skipped
  spread,            // name: what the chips share; value, or count and with_gradients for rows
  compile,           // name: a JAX function; id: 0 if it is JAX's own; cause, text: what changed
  norm,              // name: "weights", "gradients" or "input"; id: the backward pass; value
  guess,             // a dry capture made up a value
  quick_compile,     // XLA:CPU has been told to optimise less
  pending,           // count: operations since the last execution; id: the weights used so far;
                     // at: what made most; name: its call; value: how often; with_gradients
  operation,         // name: one that begins, or empty once it has ended; text: its inputs;
                     // cause: the library's line; with_gradients: it is its gradient
  handed,            // a loader's workers did not start; name: its argument; text: the XLA tensor
  wide_operation,    // name: a product, FFT or upsampling in 64 bits; text: its type
  unlowered,         // name: what JAX could not lower for a TPU; text: why; certain
  replayable,        // a model is large enough for the runtime to replay it; with_gradients
  projection,        // id: a call without gradients; name: given or output; value: a signed sum
  replayed,          // count: the calls so far; unused: those traced instead; text: the main cause
  host_time,         // id: a backward pass; value: seconds since the last; count: compiles so far
  mislowered,        // name: a call that torch_xla's lowering for a TPU would get wrong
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

/// In the order in which a step computes them.
enum class Quantity : std::uint8_t {
  seed,
  tie,
  weight,
  mode,
  input,
  output,
  loss,
  buffer,
  gradient,
  setting,
  state,
  saved,
};

/// Something that a run compares with the reference, again and again.
struct Value {
  /// The same in the original and the port.
  std::string key;
  std::string label;
  Quantity quantity = Quantity::weight;
  std::string dtype;
  std::string expected_dtype;
  /// Where its layer was made, and moved to XLA.
  StackId made_at = 0;
  StackId moved_at = 0;
};

/// How far a value was from the reference's at one point.
struct Distance {
  /// `missing` and `extra` are said of this run.
  enum class Pairing : std::uint8_t { paired, missing, extra, reshaped };

  /// Its place in the trace's list of values.
  std::size_t value = 0;
  Pairing pairing = Pairing::paired;
  /// Euclidean lengths: of the reference's value, of the difference, and of how the reference's has
  /// changed since the point before.
  double size = 0;
  double error = 0;
  double change = 0;
};

/// A place where the runs meet; probe/lockstep/points.py explains its address.
struct Point {
  std::string address;
  /// How many backward passes came before; kLastInterval once the script has ended.
  std::size_t interval = 0;
  /// The middle of the address, such as "backward" or "call Net".
  std::string name;
  StackId at = 0;
  /// How many events came before.
  std::size_t position = 0;
  /// False in the reference, and where that did not come.
  bool is_met = false;
  std::vector<Distance> distances;
};

constexpr std::size_t kLastInterval = 1'000'000'000;

/// One operation between two points.
struct Call {
  std::string name;
  StackId at = 0;
  /// The library's file and line, if the user's line led there.
  std::string library;
  /// The library layer that made the call, if one did, and where that layer was made.
  std::string layer;
  StackId made_at = 0;
  /// The earlier calls whose results it took.
  std::vector<std::size_t> inputs;
  Sketch value;
  std::optional<Sketch> gradient;
  /// 2 if it is a part of a backward pass, so that its gradient is a second derivative.
  int order = 1;
};

/// What the probe recorded in one run, so far.
class Trace {
 public:
  /// Takes the next bytes of the trace file, which may end in the middle of a line.
  void append(std::string_view bytes);

  [[nodiscard]] const std::vector<Event>& events() const { return events_; }
  [[nodiscard]] const std::vector<Point>& points() const { return points_; }
  [[nodiscard]] const Value& value_of(const Distance& distance) const {
    return values_[distance.value];
  }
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
  /// Whether the run has come to that point, or to a later interval.
  [[nodiscard]] bool has_passed(const Point& point) const;
  /// The loss of a backward pass; NaN if it was not finite.
  [[nodiscard]] std::optional<double> loss(int backward) const;
  /// Whether the script ended by itself, well or not.
  [[nodiscard]] bool is_over() const;

  /// How many ranks the run has started, and which of them this is.
  [[nodiscard]] int ranks() const;
  [[nodiscard]] int rank() const;
  /// A number here for a stack of another rank's.
  StackId adopt(const Trace& other, StackId id);

  [[nodiscard]] finding::Location locate(const Place& place) const;
  [[nodiscard]] finding::Location locate(StackId id) const { return locate(stack(id).innermost()); }

 private:
  void add_line(std::string_view line);

  std::string unfinished_line_;
  std::vector<Event> events_;
  std::vector<Point> points_;
  std::vector<Value> values_;
  std::vector<Call> calls_;
  std::map<StackId, Stack> stacks_;
  std::map<Place, std::string> line_texts_;
};

}  // namespace tpuport::verify
