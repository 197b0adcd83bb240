//! Memory pools. Each allocation has addresses of its own, so a pool only keeps the permissions,
//! the attributes and the counts.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use scabbard_abi::cpu::MAX_DEVICES;

use crate::error::{Error, Result};
use crate::physical::{self, DESCRIPTOR_HANDLE, Permission, Properties};
use crate::shared_files::SharedFile;
use crate::{device, lock};

// Both vendors number a pool's attributes alike. The first three are `int`s, and only tune reuse.
const LAST_POLICY: usize = 3;
const RELEASE_THRESHOLD: usize = 4;
const RESERVED: usize = 5;
const MOST_RESERVED: usize = 6;
const USED: usize = 7;
const MOST_USED: usize = 8;

pub(crate) struct Pool {
    pub(crate) properties: Properties,
    /// Zero for no limit.
    most_bytes: u64,
    /// It is another process's, which alone allocates from it.
    is_imported: bool,
    /// If it can be shared. Each allocation is passed by itself, so this only tells which pool it is,
    /// and by its length, the pool's device.
    pub(crate) file: Option<SharedFile>,
    state: Mutex<PoolState>,
}

struct PoolState {
    /// A bit for each device.
    permitted: u32,
    attributes: [u64; MOST_USED + 1],
}

/// Counts some bytes as in use.
pub(crate) struct Lease {
    pub(crate) pool: Arc<Pool>,
    bytes: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let attributes = &mut lock(&self.pool.state).attributes;
        attributes[USED] -= self.bytes;
        let kept = attributes[RESERVED].min(attributes[RELEASE_THRESHOLD]);
        attributes[RESERVED] = kept.max(attributes[USED]);
    }
}

struct Pools {
    by_handle: BTreeMap<u64, Arc<Pool>>,
    /// By device.
    defaults: [u64; MAX_DEVICES],
    current: [u64; MAX_DEVICES],
}

impl Pools {
    fn add(&mut self, pool: Pool) -> u64 {
        let pool = Arc::new(pool);
        let handle = Arc::as_ptr(&pool) as u64;
        self.by_handle.insert(handle, pool);
        handle
    }

    fn with_defaults() -> Mutex<Self> {
        let mut pools = Self {
            by_handle: BTreeMap::new(),
            defaults: [0; _],
            current: [0; _],
        };
        for device in 0..MAX_DEVICES {
            pools.defaults[device] = pools.add(Pool::new(Properties::of_device(device, 0), device));
        }
        pools.current = pools.defaults;
        Mutex::new(pools)
    }
}

static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Pools::with_defaults);

pub(crate) fn find(handle: u64) -> Result<Arc<Pool>> {
    let pools = lock(&POOLS);
    pools
        .by_handle
        .get(&handle)
        .cloned()
        .ok_or(Error::InvalidValue)
}

pub(crate) fn default_of(device: usize) -> u64 {
    lock(&POOLS).defaults[device]
}

pub(crate) fn current_of(device: usize) -> u64 {
    lock(&POOLS).current[device]
}

pub(crate) fn make_current(device: usize, handle: u64) -> Result {
    if find(handle)?.properties.location.device()? != Some(device) {
        return Err(Error::InvalidDevice);
    }
    lock(&POOLS).current[device] = handle;
    Ok(())
}

pub(crate) fn create(properties: Properties, most_bytes: u64) -> Result<u64> {
    let (_, device) = properties.placement()?;
    let mut pool = Pool::new(properties, device);
    pool.most_bytes = most_bytes;
    if properties.handle_types != 0 {
        pool.file = Some(SharedFile::new(device as u64)?);
    }
    Ok(lock(&POOLS).add(pool))
}

/// For another process's pool.
pub(crate) fn import(file: SharedFile) -> Result<u64> {
    let number = file.size().try_into().map_err(|_| Error::InvalidValue)?;
    let device = device::checked(number)?;
    let mut pool = Pool::new(Properties::of_device(device, DESCRIPTOR_HANDLE), device);
    pool.is_imported = true;
    pool.file = Some(file);
    Ok(lock(&POOLS).add(pool))
}

/// Its allocations live on.
pub(crate) fn destroy(handle: u64) -> Result {
    let pools = &mut *lock(&POOLS);
    if pools.defaults.contains(&handle) || pools.by_handle.remove(&handle).is_none() {
        return Err(Error::InvalidValue);
    }
    for (current, default) in pools.current.iter_mut().zip(pools.defaults) {
        if *current == handle {
            *current = default;
        }
    }
    Ok(())
}

impl Pool {
    fn new(properties: Properties, device: usize) -> Self {
        let mut attributes = [0; _];
        attributes[1..=LAST_POLICY].fill(1);
        Self {
            properties,
            most_bytes: 0,
            is_imported: false,
            file: None,
            state: Mutex::new(PoolState {
                permitted: 1 << device,
                attributes,
            }),
        }
    }

    /// Zero if it cannot be shared.
    pub(crate) fn identity(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.identity)
    }

    /// Frees reach the pool late, so its limit is held only against each allocation by itself.
    pub(crate) fn lease(self: Arc<Self>, bytes: u64) -> Result<Lease> {
        if self.is_imported {
            return Err(Error::InvalidValue);
        }
        if self.most_bytes != 0 && bytes > self.most_bytes {
            return Err(Error::OutOfMemory);
        }
        Ok(self.count(bytes))
    }

    pub(crate) fn count(self: Arc<Self>, bytes: u64) -> Lease {
        let mut state = lock(&self.state);
        let attributes = &mut state.attributes;
        attributes[USED] += bytes;
        for index in [RESERVED, MOST_RESERVED, MOST_USED] {
            attributes[index] = attributes[index].max(attributes[USED]);
        }
        drop(state);
        Lease { pool: self, bytes }
    }

    pub(crate) fn permitted(&self) -> u32 {
        lock(&self.state).permitted
    }

    pub(crate) fn permit(&self, permissions: &[Permission]) -> Result {
        let own_bit = self.properties.location.device()?.map_or(0, |it| 1 << it);
        let mut state = lock(&self.state);
        let permitted = physical::apply_permissions(state.permitted, permissions)?;
        if permitted & own_bit != own_bit {
            return Err(Error::InvalidDevice);
        }
        state.permitted = permitted;
        Ok(())
    }

    pub(crate) fn is_an_int(attribute: usize) -> bool {
        attribute <= LAST_POLICY
    }

    pub(crate) fn attribute(&self, attribute: usize) -> Result<u64> {
        if !(1..=MOST_USED).contains(&attribute) {
            return Err(Error::InvalidValue);
        }
        Ok(lock(&self.state).attributes[attribute])
    }

    pub(crate) fn set_attribute(&self, attribute: usize, value: u64) -> Result {
        let attributes = &mut lock(&self.state).attributes;
        let new = match attribute {
            1..=RELEASE_THRESHOLD => value,
            MOST_RESERVED | MOST_USED if value == 0 => attributes[attribute - 1],
            _ => return Err(Error::InvalidValue),
        };
        attributes[attribute] = new;
        Ok(())
    }

    pub(crate) fn trim(&self, kept_bytes: u64) {
        let attributes = &mut lock(&self.state).attributes;
        attributes[RESERVED] = attributes[RESERVED].min(kept_bytes).max(attributes[USED]);
    }
}
