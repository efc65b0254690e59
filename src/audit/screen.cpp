#include "audit/screen.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <cctype>
#include <set>

#include "audit/catalogue.hpp"
#include "finding/selection.hpp"
#include "project/packages.hpp"
#include "project/secrets.hpp"
#include "support/text.hpp"

namespace tpuport::audit {

const finding::Rule kCredential = {
    .code = "SEC001",
    .name = "credential",
    .summary = "A file holds a key, token or password",
    .explanation =
        R"(An agent that reads the project, or an upload of its folder, takes the credential along, whether or
not git ignores the file. Notebook outputs count too. If it was ever committed or shared, revoke it.

Keep it outside the project, and read it from the environment:

```python
login(token=os.environ["HF_TOKEN"])
```

This is a screen for known forms, not a compliance review.)"};

const finding::Rule kEnvironmentFile = {
    .code = "SEC002",
    .name = "environment-file",
    .summary = "A .env file lies in the project",
    .explanation =
        R"(Such files usually hold credentials. .gitignore keeps them from git, but not from an agent or an
upload of the folder. Move the file out of the project first. Templates such as `.env.example` are
not reported.)"};

const finding::Rule kPersonalData = {
    .code = "SEC003",
    .name = "personal-data",
    .effort = finding::Effort::hours,
    .summary = "A data file's fields suggest personal or health records",
    .explanation =
        R"(The header of a CSV or TSV file, or the keys of a JSON file, name people or patients. Your data
agreement may not allow such records on a cloud machine or in a model provider's logs. Check before
either happens. Only the names of the fields are looked at: this is a screen, not a compliance
review.)"};

const finding::Rule kConfidentialityNotice = {
    .code = "SEC004",
    .name = "confidentiality-notice",
    .summary = "A source file says that it is confidential",
    .explanation =
        R"(The top of the file says that it is confidential, export-controlled or not to be distributed. Check
that it may go to a cloud machine or a model provider.)"};

namespace {

using finding::Finding;
using project::FileKind;

constexpr const char* kMoveIt = "Move it out of the project, and revoke it if it was ever shared.";
constexpr std::size_t kHeadBytes = 4096;
/// A spreadsheet may have a title above its header.
constexpr std::size_t kHeaderLines = 5;
/// More say nothing new, and a file of keys would flood the report.
constexpr std::size_t kMaxPerFile = 20;

/// One of these is enough; of the others it takes two.
constexpr std::string_view kTellingFields =
    "ssn socialsecuritynumber nationalid passportnumber creditcard creditcardnumber iban mrn "
    "medicalrecordnumber nhsnumber patientid patientname hadmid dob dateofbirth birthdate icd9 "
    "icd10 icdcode icd9code icd10code";
constexpr std::string_view kSuggestiveFields =
    "firstname lastname surname fullname email emailaddress phone phonenumber address "
    "streetaddress zipcode postcode patient diagnosis medication admissiondate ethnicity";

std::string lower_name(const std::filesystem::path& path) {
  return support::to_lower(path.filename().native());
}

bool is_environment_file(const std::string& name) {
  return name.ends_with(".env") || name.starts_with(".env.") || name == ".envrc";
}

/// Reports the place without its text, unless a comment there says not to.
void report(std::vector<Finding>& findings, const finding::Rule& rule, finding::Location location,
            std::string message, std::string help) {
  if (finding::is_suppressed(location.line_text, rule)) return;
  location.line_text = {};
  findings.push_back({&rule, std::move(location), std::move(message), std::move(help)});
}

void screen_credentials(const TextInput& input, std::vector<Finding>& findings) {
  for (const project::Secret& secret : project::find_secrets(input.text())) {
    if (findings.size() == kMaxPerFile) return;
    const bool is_account =
        secret.kind == "a private key" && input.text().contains("service_account");
    report(findings, kCredential, input.locate(input.text().substr(secret.offset, secret.length)),
           fmt::format("this looks like {}", is_account ? "a service account's key" : secret.kind),
           kMoveIt);
  }
}

/// For files whose text gives no sign of what it is.
bool is_credential_file(const TextInput& input) {
  static const RE2 for_one_key("key|token|secret|passw|credential|wandb|openai");
  static const RE2 password_line(R"((?m)(?:^|\s)password\s+\S|^(?:[^:#\n]+:){4}\S)");
  const std::string name = lower_name(input.path());
  if (support::is_one_of(name, {".netrc", "_netrc", "netrc", ".pgpass", "pgpass.conf"}))
    return RE2::PartialMatch({input.text().data(), input.text().size()}, password_line);
  return RE2::PartialMatch(name, for_one_key) && project::is_bare_key(input.text());
}

Finding whole_credential(const std::string& path) {
  return {
      &kCredential, {.path = path, .line = 1}, "this looks like a file of credentials", kMoveIt};
}

void screen_environment_file(const TextInput& input, std::vector<Finding>& findings) {
  static const RE2 is_template(R"(example|sample|template|dist|default)");
  static const RE2 assignment(R"((?m)^[ \t]*(?:export[ \t]+)?\w+[ \t]*=[ \t]*["']?[^\s"'#])");
  const std::string name = lower_name(input.path());
  if (is_environment_file(name) && !RE2::PartialMatch(name, is_template) &&
      RE2::PartialMatch({input.text().data(), input.text().size()}, assignment)) {
    report(findings, kEnvironmentFile, {.path = input.path(), .line = 1},
           "this environment file may hold credentials",
           "Move it out of the project before an agent reads it or it is uploaded.");
  }
}

/// Each in lower case, with only its letters and digits.
std::set<std::string> field_names(const TextInput& input) {
  static const RE2 json_key(R"re("([^"\n]{1,40})"\s*:)re");
  static const RE2 cell(R"(([^,;\t|\n]+))");
  std::string_view head = input.text().substr(0, kHeadBytes);
  const bool is_json = lower_name(input.path()).contains("json");
  if (const auto lines = support::split_lines(head); !is_json && lines.size() > kHeaderLines) {
    head = {head.begin(), lines[kHeaderLines].begin()};
  }
  std::set<std::string> names;
  re2::StringPiece rest(head.data(), head.size());
  for (std::string name; RE2::FindAndConsume(&rest, is_json ? json_key : cell, &name);) {
    std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
    names.insert(support::to_lower(name));
  }
  return names;
}

void screen_records(const TextInput& input, std::vector<Finding>& findings) {
  // A tokenizer's vocabulary has every word as a key, and a package's manifest names its author.
  static const RE2 not_records("vocab|tokenizer|encoder|package|schema|codemeta");
  if (RE2::PartialMatch(lower_name(input.path()), not_records)) return;
  std::vector<std::string> personal;
  bool is_telling = false;
  for (const std::string& name : field_names(input)) {
    const bool tells = project::is_in_modules(name, kTellingFields);
    if (tells || project::is_in_modules(name, kSuggestiveFields)) personal.push_back(name);
    is_telling = is_telling || tells;
  }
  if (!is_telling && personal.size() < 2) return;
  report(findings, kPersonalData, {.path = input.path(), .line = 1},
         fmt::format("the fields {} suggest personal or health records", fmt::join(personal, ", ")),
         "Check that this data may leave the machine.");
}

void screen_notice(const TextInput& input, std::vector<Finding>& findings) {
  static const RE2 notice(
      R"((\bCONFIDENTIAL\b|\bITAR\b|(?i:(?:proprietary|private) (?:and|&) confidential|confidential (?:and|&) proprietary|(?:strictly|company|highly) confidential|do not (?:re)?distribute|not for (?:re)?distribution|export[ -]controlled|trade secrets?\b|[#/*"] *confidential *[-:.,\n])))");
  const std::string_view head = input.text().substr(0, kHeadBytes);
  re2::StringPiece match;
  if (!RE2::PartialMatch({head.data(), head.size()}, notice, &match)) return;
  report(findings, kConfidentialityNotice, input.locate({match.data(), match.size()}),
         "this file carries a confidentiality notice",
         "Check that it may go to a cloud machine or a model provider.");
}

}  // namespace

bool may_be_text(const std::filesystem::path& path) {
  static const RE2 binary(
      R"(\.(?:jpe?g|png|gif|bmp|tiff?|webp|wav|flac|mp[34]|ogg|avi|mkv|np[yz]|pth?|ckpt|safetensors|pyc|so|o)$)");
  return !RE2::PartialMatch(lower_name(path), binary);
}

std::vector<Finding> screen_binary(const std::string& path) {
  static const RE2 key_store(
      R"(\.(?:p12|pfx|jks|keystore|keytab|kdbx)$|^credentials\.db$|^access_tokens\.db$|^token\.pickle$)");
  if (!RE2::PartialMatch(lower_name(path), key_store)) return {};
  return {whole_credential(path)};
}

std::vector<Finding> screen(const TextInput& input, FileKind kind) {
  std::vector<Finding> findings;
  screen_credentials(input, findings);
  if (findings.empty() && is_credential_file(input))
    findings.push_back(whole_credential(input.path()));
  if (kind == FileKind::data) {
    screen_records(input, findings);
  } else if (kind == FileKind::other) {
    screen_environment_file(input, findings);
  } else if (kind != FileKind::text) {
    screen_notice(input, findings);
  }
  return findings;
}

bool is_screen_rule(const finding::Rule& rule) {
  return rule.code.starts_with("SEC");
}

}  // namespace tpuport::audit
