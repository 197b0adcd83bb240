//! The constants on which MPI's implementations differ.

use super::HandleKind;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MpiAbi {
    #[default]
    Mpich,
    OpenMpi,
    /// MPI 5's.
    Standard,
}

/// A predefined handle: a number, or the address of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predefined<'a> {
    Number(i64),
    Variable(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Named,
    /// A duplicate, or one that differs only in its bounds.
    Same,
    Contiguous,
    Vector {
        in_bytes: bool,
    },
    Indexed {
        in_bytes: bool,
    },
    Blocks {
        in_bytes: bool,
    },
    Struct,
    Subarray,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topology {
    Cartesian,
    Graph,
    DistributedGraph,
}

impl MpiAbi {
    fn pick<Value>(self, [mpich, open_mpi, standard]: [Value; 3]) -> Value {
        match self {
            Self::Mpich => mpich,
            Self::OpenMpi => open_mpi,
            Self::Standard => standard,
        }
    }

    pub(super) fn handle(
        self,
        mpich: i64,
        open_mpi: &'static str,
        standard: i64,
    ) -> Predefined<'static> {
        self.pick([
            Predefined::Number(mpich),
            Predefined::Variable(open_mpi),
            Predefined::Number(standard),
        ])
    }

    pub const ALL: [Self; 3] = [Self::Mpich, Self::OpenMpi, Self::Standard];

    pub fn world(self) -> Predefined<'static> {
        self.handle(0x4400_0000, "ompi_mpi_comm_world", 0x101)
    }

    /// `MPI_BYTE`
    pub fn byte_type(self) -> Predefined<'static> {
        self.handle(0x4c00_010d, "ompi_mpi_byte", 0x247)
    }

    pub fn own_communicator(self) -> Predefined<'static> {
        self.handle(0x4400_0001, "ompi_mpi_comm_self", 0x102)
    }

    pub fn no_communicator(self) -> Predefined<'static> {
        self.handle(0x0400_0000, "ompi_mpi_comm_null", 0x100)
    }

    pub fn no_request(self) -> Predefined<'static> {
        self.handle(0x2c00_0000, "ompi_request_null", 0x180)
    }

    pub fn no_operation(self) -> Predefined<'static> {
        self.handle(0x5800_000e, "ompi_mpi_op_no_op", 0x3d)
    }

    pub fn fatal_errors(self) -> Predefined<'static> {
        self.handle(0x5400_0000, "ompi_mpi_errors_are_fatal", 0x141)
    }

    pub fn empty_group(self) -> Predefined<'static> {
        self.handle(0x4800_0000, "ompi_mpi_group_empty", 0x109)
    }

    pub fn null_handle(self, kind: HandleKind) -> Predefined<'static> {
        match kind {
            HandleKind::Communicator => self.no_communicator(),
            HandleKind::Datatype => self.handle(0x0c00_0000, "ompi_mpi_datatype_null", 0x200),
            HandleKind::File => self.handle(0, "ompi_mpi_file_null", 0x118),
            HandleKind::Group => self.handle(0x0800_0000, "ompi_mpi_group_null", 0x108),
            HandleKind::Info => self.handle(0x1c00_0000, "ompi_mpi_info_null", 0x130),
            HandleKind::Operator => self.handle(0x1800_0000, "ompi_mpi_op_null", 0x20),
            HandleKind::Request => self.no_request(),
            HandleKind::Window => self.handle(0x2000_0000, "ompi_mpi_win_null", 0x110),
        }
    }

    pub fn any_source(self) -> i64 {
        self.pick([-2, -1, -1])
    }

    pub fn any_tag(self) -> i64 {
        self.pick([-1, -1, -2])
    }

    /// The key of the attribute that holds the highest tag.
    pub fn highest_tag_key(self) -> i64 {
        self.pick([0x6440_0001, 0, 501])
    }

    pub fn ignored_status(self) -> i64 {
        self.pick([1, 0, 0])
    }

    /// The classes of error `MPI_ERR_TRUNCATE` and `MPI_ERR_IN_STATUS`.
    pub fn errors_of_receipt(self) -> [i64; 2] {
        self.pick([[14, 17], [15, 18], [15, 19]])
    }

    /// The assertion that a fence completes nothing.
    pub fn no_precede(self) -> i64 {
        self.pick([8192, 2, 2048])
    }

    /// The assertion that a fence opens no epoch.
    pub fn no_succeed(self) -> i64 {
        self.pick([16384, 16, 16384])
    }

    /// These two match any type.
    pub fn raw_types(self) -> [Predefined<'static>; 2] {
        [
            self.handle(0x4c00_010d, "ompi_mpi_byte", 0x247),
            self.handle(0x4c00_010f, "ompi_mpi_packed", 0x207),
        ]
    }

    pub fn handle_bytes(self) -> u64 {
        self.pick([4, 8, 8])
    }

    pub fn in_place(self) -> i64 {
        self.pick([-1, 1, 1])
    }

    pub fn no_process(self) -> i64 {
        self.pick([-1, -2, -3])
    }

    /// What the root of a collective on an intercommunicator gives as the root.
    pub fn own_root(self) -> i64 {
        self.pick([-3, -4, -4])
    }

    /// Of an answer from `MPI_Topo_test`.
    pub fn topology(self, code: i64) -> Option<Topology> {
        let numbers = [
            (Topology::Cartesian, [2, 1, 211]),
            (Topology::Graph, [1, 2, 212]),
            (Topology::DistributedGraph, [3, 3, 213]),
        ];
        numbers
            .into_iter()
            .find(|(_, codes)| self.pick(*codes) == code)
            .map(|(topology, _)| topology)
    }

    pub fn exclusive_lock(self) -> i64 {
        self.pick([234, 1, 301])
    }

    /// The assertion with which a lock is not really taken.
    pub fn no_check(self) -> i64 {
        self.pick([1024, 1, 1024])
    }

    /// A status's size, and where its source is. The tag follows that.
    pub fn status_layout(self) -> (u64, u64) {
        self.pick([(20, 8), (24, 0), (32, 0)])
    }

    pub fn is_in_c_order(self, order: i64) -> bool {
        order == self.pick([56, 0, 12])
    }

    /// From 0 for a single thread to 3 for any number, under any of them.
    pub fn thread_level(level: i64) -> i64 {
        // MPI 5 numbers the levels above the first by these powers of two.
        if level >= 1024 {
            i64::from(level.ilog2()) - 9
        } else {
            level
        }
    }

    pub fn combiner(self, code: i64) -> Combiner {
        use Combiner::*;
        let numbers = [
            (Named, [1, 0, 101]),
            (Same, [2, 1, 102]),
            (Same, [18, 17, 116]),
            (Contiguous, [3, 2, 103]),
            (Vector { in_bytes: false }, [4, 3, 104]),
            (Vector { in_bytes: true }, [6, 5, 105]),
            (Indexed { in_bytes: false }, [7, 6, 106]),
            (Indexed { in_bytes: true }, [9, 8, 107]),
            (Blocks { in_bytes: false }, [10, 9, 108]),
            (Blocks { in_bytes: true }, [19, 18, 109]),
            (Struct, [12, 11, 110]),
            (Subarray, [13, 12, 111]),
        ];
        numbers
            .into_iter()
            .find(|(_, codes)| self.pick(*codes) == code)
            .map_or(Other, |(combiner, _)| combiner)
    }
}

impl Predefined<'_> {
    /// If it is a basic datatype.
    pub fn type_size(self) -> Option<u64> {
        const NAMES: [(u64, &str); 5] = [
            (
                1,
                "char signed_char unsigned_char byte packed int8_t uint8_t c_bool cxx_bool",
            ),
            (2, "short unsigned_short int16_t uint16_t"),
            (4, "int unsigned float int32_t uint32_t wchar"),
            (
                8,
                "long unsigned_long long_long_int unsigned_long_long double int64_t uint64_t aint \
                 offset count c_float_complex",
            ),
            (16, "long_double c_double_complex"),
        ];
        match self {
            Self::Variable(name) => {
                let name = name.strip_prefix("ompi_mpi_")?;
                NAMES
                    .iter()
                    .find(|(_, names)| names.split(' ').any(|listed| listed == name))
                    .map(|(size, _)| *size)
            }
            // MPI_2INT is a pair, and so not basic.
            Self::Number(code @ 0x4c00_0100..=0x4c00_ffff) if code != 0x4c00_0816 => {
                Some(code as u64 >> 8 & 0xff)
            }
            Self::Number(code @ 0x240..=0x27f) => Some(1 << (code >> 3 & 7)),
            Self::Number(0x207 | 0x238 | 0x239) => Some(1),
            Self::Number(0x208 | 0x20c) => Some(2),
            Self::Number(0x209 | 0x20d | 0x210 | 0x23c) => Some(4),
            Self::Number(0x201..=0x203 | 0x20a | 0x20b | 0x20e | 0x20f | 0x212..=0x214) => Some(8),
            Self::Number(0x216 | 0x217 | 0x220) => Some(16),
            Self::Number(_) => None,
        }
    }
}
