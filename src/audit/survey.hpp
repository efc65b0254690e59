#pragma once

// Reads files for all but their Python.

#include <vector>

#include "audit/technology_use.hpp"
#include "finding/text_input.hpp"
#include "project/files.hpp"
#include "support/parallel.hpp"

namespace tpuport::audit {

using finding::TextInput;

struct Survey {
  std::vector<Unit> units;
  std::vector<finding::Finding> findings;
  std::vector<project::SkippedFile> skipped;

  void append(Survey other);
};

/// Reads the files while other work leaves cores free. Those that .gitignore leaves out are only
/// screened for secrets.
class FileSurvey {
 public:
  explicit FileSurvey(const project::Discovery& discovery);

  Survey finish();

 private:
  Survey whole_;
  std::vector<project::File> ignored_;
  std::vector<Survey> parts_;
  support::SpareWork work_;
};

/// Text of a notebook, which `FileSurvey` only screens.
Survey survey_cells(const TextInput& input, project::FileKind kind);

/// Python that does not parse still tells its workload by its imports.
Survey survey_unparsed(const TextInput& input);

}  // namespace tpuport::audit
