//! The handles and descriptors that a program has made, and what it has told them.

use std::collections::BTreeMap;

use scabbard_api::gpu::StreamName;
use scabbard_api::gpu::libraries::{Action, ObjectKind, Role};

use crate::call::{Call, Refusal, Result, require};
use crate::plans::TransformPlan;

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub kind: ObjectKind,
    /// The latest argument that it was given under each role.
    arguments: BTreeMap<Role, u64>,
    /// cuBLASLt's settings, by their numbers.
    attributes: BTreeMap<u32, u64>,
    pub(crate) plan: Option<TransformPlan>,
}

impl Object {
    pub fn find(&self, role: Role) -> Option<u64> {
        self.arguments.get(&role).copied()
    }

    /// Zero unless it has been given one.
    pub fn word(&self, role: Role) -> u64 {
        self.find(role).unwrap_or(0)
    }

    /// For an `int` or an enumeration, whose register may have held anything in its upper half.
    pub fn int(&self, role: Role) -> u32 {
        self.word(role) as u32
    }

    /// `None` if it has its default.
    pub fn attribute(&self, number: u32) -> Option<u64> {
        self.attributes.get(&number).copied()
    }

    pub(crate) fn attributes(&self) -> impl Iterator<Item = (u32, u64)> {
        self.attributes.iter().map(|(number, it)| (*number, *it))
    }

    fn keep_arguments(&mut self, call: &Call) {
        for (role, word) in call.function.roles.iter().zip(call.words) {
            self.arguments.insert(*role, *word);
        }
    }
}

/// By handle.
#[derive(Default)]
pub struct Objects(BTreeMap<u64, Object>);

impl Objects {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn get(&self, handle: u64) -> Option<&Object> {
        self.0.get(&handle)
    }

    pub fn remove(&mut self, handle: u64) {
        self.0.remove(&handle);
    }

    pub(crate) fn descriptor(&self, handle: u64) -> Result<&Object> {
        self.get(handle).ok_or(Refusal::Invalid)
    }

    /// A handle whose creation was not seen is taken to be as new.
    pub(crate) fn setting(&self, call: &Call, role: Role) -> u64 {
        self.get(call.handle()).map_or(0, |it| it.word(role))
    }

    /// Where a routine's work goes.
    pub fn stream_of(&self, call: &Call) -> StreamName {
        let handle = match call.find(Role::Stream) {
            Some(own) => own,
            None => self.setting(call, Role::Stream),
        };
        StreamName::of(handle, false)
    }

    /// For a call that makes or changes an object. `handle` is the one that it makes, or was given.
    pub fn apply(&mut self, call: &Call, handle: u64) -> Result {
        match call.function.action {
            Action::Create(kind) => {
                let mut object = Object {
                    kind,
                    ..Object::default()
                };
                object.keep_arguments(call);
                self.0.insert(handle, object);
            }
            Action::Set => self.0.entry(handle).or_default().keep_arguments(call),
            Action::SetAttribute => {
                let size = call.word(Role::ValueSize);
                require(call.word(Role::Value) != 0 && size > 0)?;
                let value = call.memory.number(call.word(Role::Value), size.min(8));
                let object = self.0.entry(handle).or_default();
                object.attributes.insert(call.int(Role::Attribute), value);
            }
            Action::Plan => {
                // An old plan must not stand for one that could not be read.
                if call.has(Role::Out) {
                    self.remove(handle);
                }
                let plan = TransformPlan::of_call(call)?;
                self.0.entry(handle).or_default().plan = Some(plan);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether a plan's types are ones that there are transforms for.
    pub fn check_plan(&self, handle: u64) -> Result {
        let plan = self.descriptor(handle)?.plan.as_ref();
        plan.ok_or(Refusal::Invalid)?.elements.clone().map(drop)
    }
}
