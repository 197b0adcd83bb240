//! User objects: the program's and its graphs' references to something with a destructor.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use scabbard_api::gpu::UserObjectCall;
use scabbard_recorder::lock;

use super::nodes::UserObject;
use super::store::Store;
use super::{INVALID_VALUE, Result, give};

/// With the number of references to each.
type References = Vec<(Arc<UserObject>, u32)>;

static ALL: Mutex<BTreeMap<u64, Weak<UserObject>>> = Mutex::new(BTreeMap::new());
static THE_PROGRAMS: Mutex<References> = Mutex::new(Vec::new());

pub(super) fn apply(call: UserObjectCall) -> Result {
    match call {
        UserObjectCall::Create {
            out,
            destructor,
            data,
            count,
        } => {
            if destructor == 0 || count == 0 {
                return Err(INVALID_VALUE);
            }
            let handle = Store::get().fresh_handle();
            give(out, handle)?;
            let object = Arc::new(UserObject {
                handle,
                destructor,
                data,
            });
            let mut all = lock(&ALL);
            all.retain(|_, other| other.strong_count() > 0);
            all.insert(handle, Arc::downgrade(&object));
            drop(all);
            change(None, &object, count.into())
        }
        UserObjectCall::Retain {
            object,
            count,
            graph,
            is_moved,
        } => {
            let object = find(object)?;
            change(graph, &object, count.into())?;
            if is_moved {
                change(None, &object, -i64::from(count))?;
            }
            Ok(())
        }
        UserObjectCall::Release {
            object,
            count,
            graph,
        } => change(graph, &find(object)?, -i64::from(count)),
    }
}

/// The caller's reference keeps the destructor from running under a lock.
fn find(handle: u64) -> Result<Arc<UserObject>> {
    let all = lock(&ALL);
    all.get(&handle)
        .and_then(Weak::upgrade)
        .ok_or(INVALID_VALUE)
}

fn change(graph: Option<u64>, object: &Arc<UserObject>, by: i64) -> Result {
    match graph {
        Some(graph) => change_in(&mut Store::get().graph(graph)?.objects, object, by),
        None => change_in(&mut lock(&THE_PROGRAMS), object, by),
    }
}

fn change_in(references: &mut References, object: &Arc<UserObject>, by: i64) -> Result {
    let is_it = |(other, _): &(Arc<UserObject>, u32)| other.handle == object.handle;
    let held = references
        .iter()
        .find(|it| is_it(it))
        .map_or(0, |(_, count)| *count);
    let count = u32::try_from(i64::from(held) + by).map_err(|_| INVALID_VALUE)?;
    references.retain(|it| !is_it(it));
    if count > 0 {
        references.push((object.clone(), count));
    }
    Ok(())
}
