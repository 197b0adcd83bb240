//! Which MPI the program has, and what it knows of groups, topologies and operators.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use scabbard_api::spmd::{HandleKind, MpiAbi, Operator, Predefined, Topology};
use scabbard_recorder::copy_text;

use super::{ask, call, call_on_handle, room, symbol};
use crate::job::events::number_for;

const USER_OPERATOR: u64 = 0;

pub(in crate::job) struct Mpi {
    pub(in crate::job) abi: MpiAbi,
    pub(in crate::job) world: u64,
    /// The handle of each predefined operator.
    operators: Vec<(u64, Operator)>,
    /// A group of all ranks, which is never freed.
    everyone: OnceLock<u64>,
}

pub(super) fn value_of(handle: Predefined<'static>) -> u64 {
    match handle {
        Predefined::Number(number) => number as u64,
        Predefined::Variable(name) => symbol(name),
    }
}

/// Empty if the address is in none.
fn library_at(address: u64) -> String {
    // SAFETY: `dladdr` fills the plain struct with terminated names, or leaves it zero.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const _, &mut info);
        if info.dli_fname.is_null() {
            String::new()
        } else {
            copy_text(info.dli_fname)
        }
    }
}

impl Mpi {
    pub(in crate::job) fn get() -> &'static Self {
        static MPI: LazyLock<Mpi> = LazyLock::new(|| {
            let library = library_at(symbol("PMPI_Comm_rank"));
            let abi = if library.contains("libmpi_abi") {
                MpiAbi::Standard
            } else if value_of(MpiAbi::OpenMpi.world()) != 0 {
                MpiAbi::OpenMpi
            } else {
                MpiAbi::Mpich
            };
            Mpi {
                abi,
                world: value_of(abi.world()),
                operators: Operator::ALL
                    .map(|it| (value_of(it.handle(abi)), it))
                    .into(),
                everyone: OnceLock::new(),
            }
        });
        &MPI
    }

    pub(in crate::job) fn is(
        &self,
        handle: u64,
        predefined: fn(MpiAbi) -> Predefined<'static>,
    ) -> bool {
        handle == value_of(predefined(self.abi))
    }

    pub(in crate::job) fn own_communicator(&self) -> u64 {
        value_of(self.abi.own_communicator())
    }

    /// It is zero, or the handle that stands for no object.
    pub(in crate::job) fn is_null(&self, handle: u64, kind: HandleKind) -> bool {
        handle == 0 || handle == value_of(self.abi.null_handle(kind))
    }

    pub(in crate::job) fn predefined_operator(&self, handle: u64) -> Option<Operator> {
        let (_, operator) = self.operators.iter().find(|(known, _)| *known == handle)?;
        Some(*operator)
    }

    /// The same on every rank, and one number for all of the user's own.
    pub(in crate::job) fn operator(&self, handle: u64) -> u64 {
        self.predefined_operator(handle)
            .map_or(USER_OPERATOR, |it| number_for(it.name))
    }

    /// `None` if the library cannot be asked.
    pub(in crate::job) fn is_initialised(&self) -> Option<bool> {
        Some(ask("PMPI_Initialized", &[])? != [0])
    }

    pub(in crate::job) fn is_finalised(&self) -> Option<bool> {
        Some(ask("PMPI_Finalized", &[])? != [0])
    }

    /// `None` until the library has been started, or a session has been seen.
    pub(super) fn world_group(&self) -> Option<u64> {
        if self.everyone.get().is_none() && self.is_initialised()? {
            let [group] = ask("PMPI_Comm_group", &[self.world])?;
            self.everyone.get_or_init(|| group);
        }
        self.everyone.get().copied()
    }

    /// A session has no `MPI_COMM_WORLD`, but it has the same ranks under a name.
    pub(in crate::job) fn find_world_of_session(&self, session: u64) {
        let name = c"mpi://WORLD".as_ptr() as u64;
        if self.everyone.get().is_none()
            && let Some([group]) = ask("PMPI_Group_from_session_pset", &[session, name])
        {
            self.everyone.get_or_init(|| group);
        }
    }

    pub(in crate::job) fn thread_level(&self) -> Option<i64> {
        let [level] = ask("PMPI_Query_thread", &[])?;
        Some(MpiAbi::thread_level(level as i64))
    }

    /// `None` if there is no `MPI_COMM_WORLD` to ask.
    pub(in crate::job) fn highest_tag(&self) -> Option<i64> {
        if !self.is_initialised()? {
            return None;
        }
        let key = self.abi.highest_tag_key() as u64;
        let [address, is_set] = ask("PMPI_Comm_get_attr", &[self.world, key])?;
        if is_set == 0 {
            return None;
        }
        // SAFETY: this attribute is the address of an `int`.
        let highest = unsafe { (address as *const i32).as_ref() }?;
        Some((*highest).into())
    }

    /// Where a member's part of a shared window is in this process.
    pub(in crate::job) fn shared_part(&self, window: u64, member: u64) -> Option<Range<u64>> {
        let [size, _, start] = ask("PMPI_Win_shared_query", &[window, member])?;
        Some(start..start.saturating_add(size))
    }

    /// As ranks of the world.
    pub(in crate::job) fn members_of_group(&self, group: u64) -> Option<Vec<u32>> {
        let [size] = ask("PMPI_Group_size", &[group])?;
        let world = self.world_group()?;
        let mut own: Vec<u32> = (0..size as u32).collect();
        let mut members = vec![0; size as usize];
        let words = [group, size, room(&mut own), world, room(&mut members)];
        call("PMPI_Group_translate_ranks", &words)?;
        Some(members)
    }

    fn members_of_side(&self, function: &'static str, communicator: u64) -> Option<Vec<u32>> {
        let [group] = ask(function, &[communicator])?;
        let members = self.members_of_group(group);
        call_on_handle("PMPI_Group_free", group);
        members
    }

    /// And those of the other side, if it is an intercommunicator.
    pub(in crate::job) fn members(
        &self,
        communicator: u64,
    ) -> Option<(Vec<u32>, Option<Vec<u32>>)> {
        let has_two_sides = ask("PMPI_Comm_test_inter", &[communicator])? != [0];
        let own = self.members_of_side("PMPI_Comm_group", communicator)?;
        if !has_two_sides {
            return Some((own, None));
        }
        let others = self.members_of_side("PMPI_Comm_remote_group", communicator)?;
        Some((own, Some(others)))
    }

    /// The ranks that a neighbourhood collective receives from, and those that it sends to, in the
    /// order of its blocks.
    pub(in crate::job) fn neighbours(&self, communicator: u64, own: u32) -> Option<[Vec<i32>; 2]> {
        let [code] = ask("PMPI_Topo_test", &[communicator])?;
        match self.abi.topology(code as i64)? {
            Topology::Cartesian => {
                let [dimensions] = ask("PMPI_Cartdim_get", &[communicator])?;
                let mut both = Vec::new();
                for dimension in 0..dimensions {
                    let [below, above] = ask("PMPI_Cart_shift", &[communicator, dimension, 1])?;
                    both.extend([below as i32, above as i32]);
                }
                Some([both.clone(), both])
            }
            Topology::Graph => {
                let [count] = ask("PMPI_Graph_neighbors_count", &[communicator, own.into()])?;
                let mut both = vec![0; count as usize];
                let words = [communicator, own.into(), count, room(&mut both)];
                ask::<0>("PMPI_Graph_neighbors", &words)?;
                Some([both.clone(), both])
            }
            Topology::DistributedGraph => {
                let [inward, outward, _] = ask("PMPI_Dist_graph_neighbors_count", &[communicator])?;
                let mut sources = vec![0; inward as usize];
                let mut targets = vec![0; outward as usize];
                let mut weights = vec![0i32; inward.max(outward) as usize + 1];
                let weights = room(&mut weights);
                let words = [
                    communicator,
                    inward,
                    room(&mut sources),
                    weights,
                    outward,
                    room(&mut targets),
                    weights,
                ];
                ask::<0>("PMPI_Dist_graph_neighbors", &words)?;
                Some([sources, targets])
            }
        }
    }

    /// A lock may be taken only when it is first needed.
    pub(in crate::job) fn make_sure_of_lock(&self, target: u64, window: u64) {
        call("PMPI_Win_flush", &[target, window]);
    }

    /// `None` if there are too many for an `int`.
    pub(in crate::job) fn bytes_received(&self, status: u64) -> Option<u64> {
        let [count] = ask("PMPI_Get_count", &[status, value_of(self.abi.byte_type())])?;
        u64::try_from(count as i32).ok()
    }

    pub(in crate::job) fn is_cancelled(&self, status: u64) -> bool {
        ask("PMPI_Test_cancelled", &[status]).is_some_and(|[flag]| flag != 0)
    }
}
