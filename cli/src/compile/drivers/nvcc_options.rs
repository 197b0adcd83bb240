//! What each of nvcc's options means to clang.

use super::values::{architectures, choose, macros, passed_on, split, words};
use super::{DEVICE_LINK, HOST_COMPILER};

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// These flags of clang's; none if it has no bearing on a check.
    Flags(&'static str),
    /// Takes a value, and has no bearing.
    IgnoredValue,
    /// Takes a value, which is joined to this.
    Joined(&'static str),
    /// Takes values between commas, each of which is joined to this.
    List(&'static str),
    /// Takes a list of files that hold more options.
    OptionsFiles,
    /// Takes a value, which this function translates.
    Special(fn(&str) -> Option<Vec<String>>),
}
use Meaning::*;

impl Meaning {
    pub(super) fn takes_a_value(self) -> bool {
        !matches!(self, Flags(_))
    }
}

/// Each option's long and short names.
const NVCC: &[(&str, Meaning)] = &[
    ("--compile -c", Flags("-c")),
    ("--device-c -dc", Flags("-c -fgpu-rdc")),
    ("--device-w -dw", Flags("-c -fno-gpu-rdc")),
    // The final link does the device's too, so this step need only leave an object behind.
    ("--device-link -dlink", Flags(DEVICE_LINK)),
    ("--preprocess -E", Flags("-E")),
    ("--generate-dependencies -M", Flags("-M")),
    ("--generate-nonsystem-dependencies -MM", Flags("-MM")),
    ("--generate-dependencies-with-compile -MD", Flags("-MD")),
    (
        "--generate-nonsystem-dependencies-with-compile -MMD",
        Flags("-MMD"),
    ),
    ("--generate-dependency-targets -MP", Flags("-MP")),
    (
        "--dependency-output -MF",
        Special(|file| words(&["-MF", file])),
    ),
    (
        "--dependency-target-name -MT",
        Special(|target| words(&["-MT", target])),
    ),
    ("--shared -shared", Flags("-shared")),
    ("--debug -g", Flags("-g")),
    ("--disable-warnings -w", Flags("-w")),
    ("--version -V", Flags("--version")),
    (
        "--use_fast_math -use_fast_math",
        Flags("-fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero"),
    ),
    (
        "--extended-lambda -extended-lambda --expt-extended-lambda -expt-extended-lambda",
        Flags("-D__CUDACC_EXTENDED_LAMBDA__"),
    ),
    (
        "--expt-relaxed-constexpr -expt-relaxed-constexpr",
        Flags("-D__CUDACC_RELAXED_CONSTEXPR__"),
    ),
    ("--no-exceptions -noeh", Flags("-fno-exceptions")),
    ("--relocatable-link -r", Flags("-r")),
    (
        "--ftemplate-depth -ftemplate-depth",
        Joined("-ftemplate-depth="),
    ),
    ("--output-file -o", Joined("-o")),
    ("--optimize -O", Joined("-O")),
    ("--std -std", Joined("-std=")),
    ("--include-path -I", List("-I")),
    ("--system-include -isystem", List("-isystem")),
    ("--library -l", List("-l")),
    ("--library-path -L", List("-L")),
    ("--undefine-macro -U", List("-U")),
    ("--define-macro -D", Special(|list| Some(macros(list)))),
    (
        "--pre-include -include",
        Special(|file| words(&["-include", file])),
    ),
    ("--options-file -optf", OptionsFiles),
    (
        "--compiler-bindir -ccbin",
        Special(|compiler| words(&[HOST_COMPILER, compiler.trim_matches('"')])),
    ),
    (
        "--compiler-options -Xcompiler",
        Special(|flags| Some(split(flags).collect())),
    ),
    (
        "--linker-options -Xlinker",
        Special(|flags| Some(passed_on("-Xlinker", flags))),
    ),
    (
        "--ptxas-options -Xptxas",
        Special(|flags| Some(passed_on("-Xcuda-ptxas", flags))),
    ),
    (
        "--maxrregcount -maxrregcount",
        Special(|count| words(&["-Xcuda-ptxas", &format!("-maxrregcount={count}")])),
    ),
    (
        "--gpu-architecture -arch --gpu-code -code --generate-code -gencode",
        Special(architectures),
    ),
    (
        "--x -x",
        Special(|language| words(&["-x", if language == "cu" { "cuda" } else { language }])),
    ),
    (
        "--relocatable-device-code -rdc",
        Special(|on| choose(on, "-fgpu-rdc", "-fno-gpu-rdc")),
    ),
    (
        "--fmad -fmad",
        Special(|on| choose(on, "", "-ffp-contract=off")),
    ),
    (
        "--ftz -ftz",
        Special(|on| choose(on, "-fgpu-flush-denormals-to-zero", "")),
    ),
    (
        "--cudart -cudart",
        Special(|kind| match kind {
            "shared" => words(&["-lcudart"]),
            "static" | "none" => words(&[]),
            _ => None,
        }),
    ),
    (
        "--default-stream -default-stream",
        Special(|kind| match kind {
            "per-thread" => words(&["-fgpu-default-stream=per-thread"]),
            "legacy" | "null" => words(&[]),
            _ => None,
        }),
    ),
    (
        "--generate-line-info -lineinfo --objdir-as-tempdir -objtemp --profile -pg --lto -lto \
         --gen-opt-lto -gen-opt-lto --no-host-device-initializer-list -nohdinitlist \
         --no-host-device-move-forward -nohdmoveforward --dont-use-profile -noprof --save-temps \
         -save-temps --no-device-link -nodlink --keep-device-functions -keep-device-functions \
         --Wdefault-stream-launch -Wdefault-stream-launch --Wmissing-launch-bounds \
         -Wmissing-launch-bounds --extensible-whole-program -ewp --no-compress -no-compress \
         --no-display-error-number -no-err-no -err-no --jobserver -jobserver \
         -Wno-deprecated-declarations -Wext-lambda-captures-this -extra-device-vectorization \
         --device-debug -G --link -link -m64 --m64 --verbose -v --Wno-deprecated-gpu-targets \
         -Wno-deprecated-gpu-targets --Wno-deprecated-declarations --resource-usage -res-usage \
         --forward-unknown-to-host-linker -forward-unknown-to-host-linker \
         --allow-unsupported-compiler -allow-unsupported-compiler --restrict -restrict \
         --extra-device-vectorization --dlink-time-opt -dlto --keep -keep --source-in-ptx \
         -src-in-ptx --display-error-number --Wreorder -Wreorder --Wext-lambda-captures-this",
        Flags(""),
    ),
    (
        "--threads -t --split-compile -split-compile --Werror -Werror -Xcudafe --diag-suppress \
         -diag-suppress --diag-error --diag-warn -Xfatbin --fatbin-options --prec-div -prec-div \
         --prec-sqrt -prec-sqrt --machine -m --keep-dir -keep-dir --compress-mode -compress-mode \
         -Xnvlink --nvlink-options --cudadevrt -cudadevrt --dopt -dopt --optimization-info \
         -opt-info --Ofast-compile -Ofc --ftemplate-backtrace-limit -ftemplate-backtrace-limit \
         --static-global-template-stub -static-global-template-stub \
         --device-entity-has-hidden-visibility -device-entity-has-hidden-visibility \
         --split-compile-extended -split-compile-extended --time -time --brief-diagnostics \
         -brief-diag --jump-table-density -jtd --device-stack-protector -device-stack-protector \
         --frandom-seed -frandom-seed --libdevice-directory -ldir --target-directory -target-dir \
         -diag-error -diag-warn -Xcicc",
        IgnoredValue,
    ),
];

/// The option that `word` starts, and its value if that is part of the word.
pub(super) fn find_option(word: &str) -> Option<(Meaning, Option<&str>)> {
    // These are options of their own, and not `-l` with a library's name.
    if word == "-lib" || word == "-ltoir" {
        return None;
    }
    if let Some(meaning) = meaning_of(word) {
        return Some((meaning, None));
    }
    if let Some((name, value)) = word.split_once('=')
        && let Some(meaning) = meaning_of(name)
        && meaning.takes_a_value()
    {
        return Some((meaning, Some(value)));
    }
    let (name, value) = word.split_at_checked(2)?;
    if !["-I", "-L", "-l", "-D", "-U", "-O", "-t"].contains(&name) {
        return None;
    }
    Some((meaning_of(name)?, Some(value)))
}

fn meaning_of(name: &str) -> Option<Meaning> {
    for (names, meaning) in NVCC {
        if names.split_whitespace().any(|known| known == name) {
            return Some(*meaning);
        }
    }
    None
}
