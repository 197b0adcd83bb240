//! MPI's predefined datatypes and operators, and which of them go together.

use super::{MpiAbi, Predefined};

/// What a predefined datatype holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Signed,
    Unsigned,
    Real,
    Complex,
    Logical,
    Text,
    /// `MPI_BYTE` and `MPI_PACKED`, which may stand for anything.
    Raw,
}

impl TypeClass {
    /// `name` is what `MPI_Type_get_name` gives. `None` for a pair, and for one that is not known.
    pub fn of(name: &str) -> Option<Self> {
        let name = name.strip_prefix("MPI_")?;
        let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if halves_of_pair(&format!("MPI_{name}")).is_some() {
            None
        } else if matches!(name, "BYTE" | "PACKED") {
            Some(Self::Raw)
        } else if matches!(name, "CHAR" | "WCHAR" | "CHARACTER") {
            Some(Self::Text)
        } else if name.contains("COMPLEX") {
            Some(Self::Complex)
        } else if name.contains("BOOL") || name.starts_with("LOGICAL") {
            Some(Self::Logical)
        } else if starts_with_any(&["FLOAT", "DOUBLE", "LONG_DOUBLE", "REAL"]) {
            Some(Self::Real)
        } else if starts_with_any(&["UNSIGNED", "UINT"]) {
            Some(Self::Unsigned)
        } else if starts_with_any(&["SIGNED", "SHORT", "INT", "LONG", "AINT", "OFFSET", "COUNT"]) {
            Some(Self::Signed)
        } else {
            None
        }
    }
}

/// The two types of one of the pairs that `MPI_MINLOC` and `MPI_MAXLOC` take.
pub fn halves_of_pair(name: &str) -> Option<[&'static str; 2]> {
    Some(match name {
        "MPI_2INT" => ["MPI_INT"; 2],
        "MPI_2INTEGER" => ["MPI_INTEGER"; 2],
        "MPI_2REAL" => ["MPI_REAL"; 2],
        "MPI_2DOUBLE_PRECISION" => ["MPI_DOUBLE_PRECISION"; 2],
        "MPI_SHORT_INT" => ["MPI_SHORT", "MPI_INT"],
        "MPI_LONG_INT" => ["MPI_LONG", "MPI_INT"],
        "MPI_FLOAT_INT" => ["MPI_FLOAT", "MPI_INT"],
        "MPI_DOUBLE_INT" => ["MPI_DOUBLE", "MPI_INT"],
        "MPI_LONG_DOUBLE_INT" => ["MPI_LONG_DOUBLE", "MPI_INT"],
        _ => return None,
    })
}

/// A predefined operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operator {
    pub name: &'static str,
    mpich: i64,
    open_mpi: &'static str,
    standard: i64,
}

const fn operator(
    name: &'static str,
    mpich: i64,
    open_mpi: &'static str,
    standard: i64,
) -> Operator {
    Operator {
        name,
        mpich,
        open_mpi,
        standard,
    }
}

impl Operator {
    pub const ALL: [Self; 14] = [
        operator("MPI_MAX", 0x5800_0001, "ompi_mpi_op_max", 0x23),
        operator("MPI_MIN", 0x5800_0002, "ompi_mpi_op_min", 0x22),
        operator("MPI_SUM", 0x5800_0003, "ompi_mpi_op_sum", 0x21),
        operator("MPI_PROD", 0x5800_0004, "ompi_mpi_op_prod", 0x24),
        operator("MPI_LAND", 0x5800_0005, "ompi_mpi_op_land", 0x30),
        operator("MPI_BAND", 0x5800_0006, "ompi_mpi_op_band", 0x28),
        operator("MPI_LOR", 0x5800_0007, "ompi_mpi_op_lor", 0x31),
        operator("MPI_BOR", 0x5800_0008, "ompi_mpi_op_bor", 0x29),
        operator("MPI_LXOR", 0x5800_0009, "ompi_mpi_op_lxor", 0x32),
        operator("MPI_BXOR", 0x5800_000a, "ompi_mpi_op_bxor", 0x2a),
        operator("MPI_MINLOC", 0x5800_000b, "ompi_mpi_op_minloc", 0x38),
        operator("MPI_MAXLOC", 0x5800_000c, "ompi_mpi_op_maxloc", 0x39),
        operator("MPI_REPLACE", 0x5800_000d, "ompi_mpi_op_replace", 0x3c),
        operator("MPI_NO_OP", 0x5800_000e, "ompi_mpi_op_no_op", 0x3d),
    ];

    pub fn handle(self, abi: MpiAbi) -> Predefined<'static> {
        abi.handle(self.mpich, self.open_mpi, self.standard)
    }

    pub fn is_only_for_accumulates(self) -> bool {
        matches!(self.name, "MPI_REPLACE" | "MPI_NO_OP")
    }

    /// Whether it is defined for such a type. Characters and bytes pass for small integers, as they
    /// do in every library.
    pub fn takes(self, class: TypeClass) -> bool {
        use TypeClass::*;
        match self.name {
            "MPI_MAX" | "MPI_MIN" => !matches!(class, Complex | Logical),
            "MPI_SUM" | "MPI_PROD" => class != Logical,
            "MPI_LAND" | "MPI_LOR" | "MPI_LXOR" | "MPI_BAND" | "MPI_BOR" | "MPI_BXOR" => {
                !matches!(class, Real | Complex)
            }
            "MPI_MINLOC" | "MPI_MAXLOC" => false,
            _ => true,
        }
    }
}
