//! The handles that a program should free, and the calls of MPI that make and free them.

use super::{Kind, Role, SpmdCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HandleKind {
    Communicator,
    Datatype,
    File,
    Group,
    Info,
    Operator,
    Request,
    Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleChange {
    Makes(HandleKind),
    Frees(HandleKind),
}

impl HandleKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Communicator => "communicator",
            Self::Datatype => "datatype",
            Self::File => "file",
            Self::Group => "group",
            Self::Info => "info object",
            Self::Operator => "operator",
            Self::Request => "request",
            Self::Window => "window",
        }
    }

    pub fn freeing_call(self) -> &'static str {
        match self {
            Self::Communicator => "MPI_Comm_free",
            Self::Datatype => "MPI_Type_free",
            Self::File => "MPI_File_close",
            Self::Group => "MPI_Group_free",
            Self::Info => "MPI_Info_free",
            Self::Operator => "MPI_Op_free",
            Self::Request => "MPI_Request_free",
            Self::Window => "MPI_Win_free",
        }
    }
}

/// `name` is in lower case, and has no prefix.
pub(super) fn change_by(name: &str, call: SpmdCall) -> Option<HandleChange> {
    if !call.has(Role::Out) {
        return None;
    }
    let kind = match call.kind {
        Kind::NewCommunicator { .. } | Kind::FreeCommunicator => HandleKind::Communicator,
        Kind::NewWindow | Kind::FreeWindow => HandleKind::Window,
        Kind::OnFile => HandleKind::File,
        _ if name.contains("group") => HandleKind::Group,
        _ if name.starts_with("type_") => HandleKind::Datatype,
        _ if name.starts_with("info_") => HandleKind::Info,
        _ if name.starts_with("op_") => HandleKind::Operator,
        _ => return None,
    };
    let frees = ["_free", "_close", "_disconnect"];
    if frees.iter().any(|ending| name.ends_with(ending)) {
        Some(HandleChange::Frees(kind))
    } else {
        Some(HandleChange::Makes(kind))
    }
}
