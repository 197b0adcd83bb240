//! Replaces intrinsics and the vendors' device libraries with the C functions in `builtins/`.
//!
//! A builtin is found by its name: `scabbard_` and then the name of what it replaces. Its integer
//! widths and address spaces need not match, since calls go through an adapter that converts them.
//! What has no builtin is left for `unsupported` to report.

use std::collections::HashSet;

use scabbard_ir::{IrBuilder, Linkage, Module, Value};
use scabbard_ptx::BUILTIN_PREFIX;

use crate::target::DEVICE_PREFIX;

macro_rules! library {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".bc"))
    };
}

/// These stand for the program's own code, so what they do to memory is instrumented.
pub(crate) const MARKED: [&[u8]; 9] = [
    include_bytes!("../builtins/fences.ll"),
    library!("math"),
    library!("numeric"),
    library!("halves"),
    library!("grids"),
    library!("heap"),
    library!("ptx"),
    library!("textures"),
    library!("copies"),
];
const THREADS: &[u8] = library!("threads");
const PREFIX: &str = "scabbard_";

macro_rules! runtime {
    ($($name:ident),*) => {
        /// The functions of `threads.c` that the retargeting calls itself.
        pub(crate) struct ThreadBuiltins {
            $(pub(crate) $name: Value,)*
        }

        impl ThreadBuiltins {
            fn find(device: Module) -> Self {
                Self { $($name: device.function(&format!("{PREFIX}{}", stringify!($name))).expect("threads.c defines it"),)* }
            }

            fn functions(&self) -> Vec<Value> {
                vec![$(self.$name),*]
            }
        }
    };
}
runtime!(
    device,
    pause,
    pause_alone,
    poll,
    run_threads,
    run_grid,
    run_thread,
    run_row,
    run_lane,
    run_gangs,
    run_grid_of_gangs,
    first_answer,
    given_by,
    resume_point,
    stop,
    shared_memory,
    dynamic_shared_memory,
    dynamic_shared_bytes,
    shadow_distance,
    written_mark,
    thread_index,
    block_index,
    watch,
    watch_fence,
    unsupported
);

impl ThreadBuiltins {
    /// Lets the optimiser drop those that are not called, but for those that steps will need if
    /// `is_stepping`.
    pub(crate) fn release(&self, is_stepping: bool) {
        for function in self.functions() {
            let is_needed = is_stepping && self.for_steps().contains(&function);
            if !is_needed {
                function.internalise();
            }
        }
    }

    /// Whether it is one of the loops that call a kernel for each thread.
    pub(crate) fn runs_threads(&self, function: Value) -> bool {
        let loops = [
            self.run_threads,
            self.run_grid,
            self.run_row,
            self.run_gangs,
            self.run_grid_of_gangs,
        ];
        loops.contains(&function)
    }

    pub(crate) fn for_steps(&self) -> [Value; 6] {
        [
            self.run_row,
            self.run_gangs,
            self.run_grid_of_gangs,
            self.first_answer,
            self.resume_point,
            self.stop,
        ]
    }
}

pub(crate) fn substitute_threads(device: Module) -> Result<ThreadBuiltins, String> {
    link(device, device.parse_sibling(THREADS)?)?;
    let runtime = ThreadBuiltins::find(device);
    for function in runtime.functions() {
        function.set_linkage(Linkage::LLVMExternalLinkage);
    }
    Ok(runtime)
}

fn names_in(library: Module) -> impl Iterator<Item = String> {
    library
        .definitions()
        .into_iter()
        .chain(library.aliases())
        .map(Value::name)
}

/// Tells whether there is a builtin of a name.
pub(crate) fn catalogue(device: Module) -> Result<impl Fn(&str) -> bool, String> {
    let mut names = HashSet::new();
    for library in MARKED.into_iter().chain([THREADS]) {
        let library = device.parse_sibling(library)?;
        names.extend(names_in(library));
        library.erase();
    }
    Ok(move |name: &str| names.contains(&format!("{PREFIX}{name}")))
}

pub(crate) fn substitute(device: Module, library: &[u8]) -> Result<(), String> {
    let library = device.parse_sibling(library)?;
    let wanted: HashSet<_> = device
        .functions()
        .into_iter()
        .filter_map(builtin_name)
        .collect();
    if names_in(library).any(|name| wanted.contains(&name)) {
        return link(device, library);
    }
    library.erase();
    Ok(())
}

fn link(device: Module, library: Module) -> Result<(), String> {
    let candidates: Vec<_> = device
        .functions()
        .into_iter()
        .filter_map(|it| Some((it.name(), builtin_name(it)?)))
        .collect();
    device.absorb(library)?;
    for (name, builtin) in candidates {
        let builtin = device
            .function(&builtin)
            .or_else(|| Some(device.alias(&builtin)?.operand(0)));
        if let Some((function, builtin)) = device.function(&name).zip(builtin) {
            redirect(function, builtin);
        }
    }
    for global in [device.definitions(), device.aliases()].concat() {
        if global.name().starts_with(PREFIX) {
            global.internalise();
        }
    }
    Ok(())
}

fn builtin_name(function: Value) -> Option<String> {
    let name = function.name();
    if let Some(name) = name.strip_prefix(BUILTIN_PREFIX) {
        return Some(format!("{PREFIX}{name}"));
    }
    let name = name.trim_start_matches(DEVICE_PREFIX);
    let from_a_library = ["__nv_", "__ocml_", "__ockl_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let reserved = name.starts_with("__")
        || name.starts_with("llvm.")
        || ["vprintf", "malloc", "free", "cudaGraphSetConditional"].contains(&name);
    (from_a_library || (reserved && function.is_declaration()))
        .then(|| format!("{PREFIX}{}", name.replace('.', "_")))
}

fn redirect(function: Value, builtin: Value) {
    if function.parameters().len() != builtin.parameters().len() {
        return;
    }
    let adapter = function
        .module()
        .add_function("scabbard.adapter", function.value_type());
    let builder = IrBuilder::at_end(adapter.append_block());
    let mut arguments = Vec::new();
    for (given, wanted) in adapter.parameters().into_iter().zip(builtin.parameters()) {
        arguments.push(builder.convert(given, wanted.ty()));
    }
    let result = builder.call(builtin, &arguments);
    let wanted = function.value_type().result();
    let result = match wanted.fields()[..] {
        // An intrinsic's value and predicate, as `WITH_PREDICATE` packs them.
        [value, predicate] => {
            let first = builder.with_field(wanted.undefined(), 0, builder.convert(result, value));
            Some(builder.with_field(
                first,
                1,
                builder.convert(builder.shift_down(result, 32), predicate),
            ))
        }
        _ if wanted.is_void() => None,
        _ => Some(builder.convert(result, wanted)),
    };
    builder.finish(result);
    function.replace_with(adapter);
    function.erase_function();
}
