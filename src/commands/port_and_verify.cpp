#include "commands/port_and_verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "commands/subject.hpp"
#include "port/transaction.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::commands {
namespace {

/// Each costs a whole `verify`. A fix often uncovers the next, as a barrier does the reads.
constexpr std::size_t kMostRounds = 8;

/// Whether the run came to a verdict, and found at worst something slow.
bool agrees(const verify::Result& proof) {
  return proof.obstacles.empty() &&
         std::ranges::all_of(proof.failures, [](const finding::Finding& failure) {
           return failure.rule->severity >= finding::Severity::slow;
         });
}

std::set<std::string> codes_of(const std::vector<finding::Finding>& fixes) {
  std::set<std::string> codes;
  for (const finding::Finding& fix : fixes) codes.emplace(fix.rule->code);
  return codes;
}

class Refiner {
 public:
  Refiner(PortRequest request, const VerifyOptions& options, const support::Progress& progress)
      : lock_(request.paths, project::Lock::Purpose::write, progress),
        request_(std::move(request)),
        options_(options),
        progress_(progress) {}

  ProvedPort run() {
    result_.port = port(request_, lock_);
    request_.smoke_test.reset();
    progress_(fmt::format("made {} that the source justifies",
                          support::count_of(result_.port.plan.fixed.size(), "fix", "fixes")));
    result_.rounds.push_back({result_.port.plan.fixed, verify(options_, progress_)});
    while (result_.rounds.size() < kMostRounds && agrees(result_.proof()) && try_next_fixes()) {
    }
    return std::move(result_);
  }

 private:
  /// False if there is nothing left to try.
  bool try_next_fixes() {
    PortRequest next = request_;
    next.observations = result_.proof().observations;
    // The rules of a round that failed are tried again one at a time, to find the one at fault.
    const bool is_retry = !suspects_.empty();
    if (is_retry) next.selectors.select = {suspects_.extract(suspects_.begin()).value()};
    PortResult attempt = port(next, lock_);
    if (attempt.plan.changes.empty()) {
      if (attempt.has_changes()) keep(std::move(attempt));
      return is_retry;
    }
    progress_(fmt::format("made {} that the run justifies",
                          support::count_of(attempt.plan.fixed.size(), "fix", "fixes")));
    Round round{attempt.plan.fixed, verify_or_take_back(attempt)};
    round.kept = agrees(round.proof);
    if (round.kept) {
      keep(std::move(attempt));
    } else {
      progress_("the numbers no longer agree, so those fixes are taken back");
      port::undo(attempt.plan.root);
      blame(codes_of(round.fixes));
    }
    result_.rounds.push_back(std::move(round));
    return true;
  }

  verify::Result verify_or_take_back(const PortResult& attempt) {
    try {
      return verify(options_, progress_);
    } catch (...) {
      port::undo(attempt.plan.root);
      throw;
    }
  }

  void blame(std::set<std::string> codes) {
    if (codes.size() == 1) {
      request_.selectors.ignore.push_back(*codes.begin());
    } else {
      suspects_ = std::move(codes);
    }
  }

  void keep(PortResult later) {
    if (result_.port.has_changes()) port::join_latest_two(later.plan.root);
    result_.port.extend(std::move(later));
  }

  /// Held over all rounds, since each takes back or joins the latest port.
  project::Lock lock_;
  PortRequest request_;
  const VerifyOptions& options_;
  const support::Progress& progress_;
  std::set<std::string> suspects_;
  ProvedPort result_;
};

}  // namespace

const verify::Result& ProvedPort::proof() const {
  return std::ranges::find(rounds.rbegin(), rounds.rend(), true, &Round::kept)->proof;
}

ProvedPort port_and_verify(PortRequest request, const VerifyOptions& options,
                           const support::Progress& progress) {
  if (request.preview) {
    throw support::Error("--verify runs the ported files, which --diff does not write",
                         "Leave out --diff; `tpuport port --undo` takes the port back.");
  }
  subject_of(options);  // Throws now, while nothing has been written.
  return Refiner(std::move(request), options, progress).run();
}

}  // namespace tpuport::commands
