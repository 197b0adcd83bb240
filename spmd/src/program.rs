//! The summaries, linked into one program.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{self, Kind, SpmdCall};
use scabbard_summary::{
    Definition, FunctionBody, InstructionKind, PositionId, Summary, SummaryOperand, Symbol,
};
use scabbard_trace::Frame;

use crate::flow::Flow;

/// A global's index, plus one, is also its object's id.
pub(crate) struct Global<'a> {
    pub(crate) name: &'a str,
    pub(crate) unit: usize,
    pub(crate) definition: &'a Definition,
    pub(crate) call: Option<SpmdCall>,
    /// It may lead to a call of the SPMD families.
    pub(crate) communicates: bool,
    pub(crate) is_used: bool,
    /// The device function, if this is the host's handle for a kernel.
    pub(crate) kernel: Option<u64>,
    flow: OnceCell<Flow>,
}

/// A position in the user's own code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct UserSite {
    pub(crate) unit: u32,
    pub(crate) position: PositionId,
}

pub(crate) struct LinkedProgram<'a> {
    units: &'a [Summary],
    globals: Vec<Global<'a>>,
    /// Each unit's symbols, as object ids.
    ids: Vec<Vec<u64>>,
    /// By whether it is the device's, and its name.
    public: FxHashMap<(bool, &'a str), u64>,
    /// A function that communicates is never called by name.
    pub(crate) communicates_indirectly: bool,
}

impl<'a> Global<'a> {
    pub(crate) fn body(&self) -> Option<(&'a FunctionBody, &Flow)> {
        let Definition::Function(function) = self.definition else {
            return None;
        };
        if function.blocks.is_empty() {
            return None;
        }
        Some((function, self.flow.get_or_init(|| Flow::of(function))))
    }
}

impl<'a> LinkedProgram<'a> {
    pub(crate) fn link(units: &'a [Summary]) -> Self {
        let mut program = Self {
            units,
            globals: Vec::new(),
            ids: Vec::new(),
            public: FxHashMap::default(),
            communicates_indirectly: false,
        };
        let mut on_the_device = FxHashMap::default();
        for (unit, summary) in units.iter().enumerate() {
            let mut ids = Vec::new();
            for symbol in &summary.symbols {
                let id = program.add(unit, symbol);
                ids.push(id);
                if summary.is_device {
                    on_the_device.insert(&symbol.name, id);
                }
            }
            program.ids.push(ids);
        }
        for (unit, summary) in units.iter().enumerate() {
            for (handle, name) in &summary.kernels {
                if let Some(index) = program.id(unit, *handle).checked_sub(1) {
                    program.globals[index as usize].kernel = on_the_device.get(name).copied();
                }
            }
        }
        program.find_communication();
        program
    }

    /// Returns the symbol's id. Of several definitions of one public name, the first is kept.
    fn add(&mut self, unit: usize, symbol: &'a Symbol) -> u64 {
        let name = symbol.name.as_str();
        let fresh = self.globals.len() as u64 + 1;
        let mut id = fresh;
        if !symbol.is_local {
            let key = (self.units[unit].is_device, name);
            id = *self.public.entry(key).or_insert(fresh);
        }
        // One build may make several programs.
        if name == "main"
            && let Some(known) = self.global(id)
            && let Definition::Function(_) = known.definition
        {
            id = fresh;
        }
        let call = spmd::describe(name);
        let global = Global {
            name,
            unit,
            definition: &symbol.definition,
            call,
            communicates: call.is_some_and(|call| !matches!(call.kind, Kind::Local { .. })),
            is_used: false,
            kernel: None,
            flow: OnceCell::new(),
        };
        match self.globals.get_mut(id as usize - 1) {
            None => self.globals.push(global),
            Some(known) if matches!(known.definition, Definition::Elsewhere) => *known = global,
            Some(_) => {}
        }
        id
    }

    /// For each id, the indices of the functions that may call it: those that name it in a call,
    /// even as an argument. Id 0 has those that call through a pointer.
    fn users(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.globals.len() + 1];
        for (index, global) in self.globals.iter().enumerate() {
            let Definition::Function(function) = global.definition else {
                continue;
            };
            for step in function.blocks.iter().flat_map(|block| &block.steps) {
                let InstructionKind::Call { callee, arguments } = &step.operation else {
                    continue;
                };
                for operand in arguments.iter().chain([callee]) {
                    if let SummaryOperand::Address(symbol, _) = operand {
                        users[self.id(global.unit, *symbol) as usize].push(index);
                    }
                }
                if let SummaryOperand::Register(_) = callee {
                    users[0].push(index);
                }
            }
        }
        users
    }

    /// Marks every function that may lead to one that communicates.
    fn find_communication(&mut self) {
        let mut users = self.users();
        let mut indirect_callers = std::mem::take(&mut users[0]);
        let mut to_visit = Vec::new();
        for (index, global) in self.globals.iter_mut().enumerate() {
            global.is_used = !users[index + 1].is_empty();
            if global.communicates {
                to_visit.push(index);
            }
        }
        while let Some(index) = to_visit.pop() {
            let mut callers = std::mem::take(&mut users[index + 1]);
            // What no call names can be reached only through a pointer.
            if !self.globals[index].is_used && self.globals[index].name != "main" {
                self.communicates_indirectly |= !indirect_callers.is_empty();
                callers.append(&mut indirect_callers);
            }
            for caller in callers {
                if !self.globals[caller].communicates {
                    self.globals[caller].communicates = true;
                    to_visit.push(caller);
                }
            }
        }
    }

    /// Zero if the unit has no such symbol.
    pub(crate) fn id(&self, unit: usize, symbol: u32) -> u64 {
        let id = self.ids[unit].get(symbol as usize).copied().unwrap_or(0);
        match self.global(id) {
            Some(Global {
                definition: Definition::Alias(target),
                unit,
                ..
            }) => self.ids[*unit].get(*target as usize).copied().unwrap_or(0),
            _ => id,
        }
    }

    pub(crate) fn global(&self, id: u64) -> Option<&Global<'a>> {
        self.globals.get(usize::try_from(id.checked_sub(1)?).ok()?)
    }

    pub(crate) fn globals(&self) -> impl Iterator<Item = (u64, &Global<'a>)> {
        (1..).zip(&self.globals)
    }

    pub(crate) fn on_the_host(&self, name: &str) -> Option<u64> {
        self.public.get(&(false, name)).copied()
    }

    pub(crate) fn calls(&self, kind: Kind) -> bool {
        let is_of_the_kind = |global: &Global| global.call.is_some_and(|call| call.kind == kind);
        self.globals.iter().any(is_of_the_kind)
    }

    /// Other than OpenMP's. Their code is not followed.
    pub(crate) fn starts_threads(&self) -> bool {
        self.globals.iter().any(|global| {
            matches!(global.name, "pthread_create" | "thrd_create")
                || global.name.contains("_M_start_thread")
        })
    }

    /// The ids of the `wanted` functions that have code on the host.
    pub(crate) fn host_functions(&self, wanted: impl Fn(&Global) -> bool) -> Vec<u64> {
        let mut ids = Vec::new();
        for (id, global) in self.globals() {
            if !self.units[global.unit].is_device && wanted(global) && global.body().is_some() {
                ids.push(id);
            }
        }
        ids
    }

    pub(crate) fn frame(&self, site: UserSite) -> Frame {
        let unit = &self.units[site.unit as usize];
        let position = unit
            .positions
            .get(site.position as usize)
            .copied()
            .unwrap_or_default();
        let text = |index: u32| unit.texts.get(index as usize).cloned().unwrap_or_default();
        Frame {
            file: text(position.file),
            function: text(position.function),
            line: position.line,
            column: position.column,
            library: false,
        }
    }
}
