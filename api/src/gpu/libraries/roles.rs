//! What the parameters of the libraries' functions are for.

macro_rules! roles {
    ($($role:ident)*) => {
        /// Most are named as in BLAS. `Type`, `Step`, `Stride` and `Layout` say more about the
        /// operand that they follow: a step is a vector's increment or a matrix's leading
        /// dimension, and a stride the distance between the members of a batch.
        ///
        /// A call that makes or changes an object leaves each argument in it, under its role.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Role { Unused, $($role),* }

        impl Role {
            pub(super) fn named(name: &str) -> Self {
                match name {
                    "_" => Self::Unused,
                    $(stringify!($role) => Self::$role,)*
                    _ => panic!("a row names the role `{name}`"),
                }
            }
        }
    };
}
roles!(
    Handle Out Stream PointerMode MathMode AtomicsMode Kind
    TransA TransB Side Fill Diag M N K Count Batch Compute
    Alpha Beta A B C D X Y Result Pivots Info HostInfo Workspace WorkspaceSize
    Type Step Stride Layout
    ElementSize Descriptor Attribute Value ValueSize Written
    Rank Lengths InLengths InStep InStride OutLengths OutStep OutStride InType OutType Direction
    Seed Offset Mean Deviation
    Starts Indices Values StartType IndexType Base Order
);

impl Role {
    /// Whether it says more about the operand before it.
    pub fn is_a_detail(self) -> bool {
        matches!(self, Self::Type | Self::Step | Self::Stride | Self::Layout)
    }
}
