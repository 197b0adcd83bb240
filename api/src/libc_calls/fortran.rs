//! libgfortran: the items of I/O statements, and the intrinsics that gfortran does not expand in
//! line.

use super::{Rows, reads, writes};
use crate::Extent::{Count, Fixed, FortranArray, FortranArrayWithGaps};
use crate::{Arg, Effect, Touch};

/// A number's kind is its size, as a text's length is.
const ITEM_READ: Touch = reads(1, Count(Arg(2)));
const ITEM_WRITTEN: Touch = writes(1, Count(Arg(2)));
const RESULT: Touch = writes(0, FortranArray);

pub(super) const ROWS: Rows = &[
    // A `write` statement reads its items.
    (
        "_gfortran_transfer_{integer,real,real128,logical,character}_write",
        Effect::Touch(&[ITEM_READ]),
    ),
    (
        "_gfortran_transfer_{integer,real,real128,logical,character}",
        Effect::Touch(&[ITEM_WRITTEN]),
    ),
    (
        "_gfortran_transfer_{complex,complex128}_write",
        Effect::Touch(&[ITEM_READ.in_units_of(2)]),
    ),
    (
        "_gfortran_transfer_{complex,complex128}",
        Effect::Touch(&[ITEM_WRITTEN.in_units_of(2)]),
    ),
    (
        "_gfortran_transfer_array_write",
        Effect::Touch(&[reads(1, FortranArray)]),
    ),
    (
        "_gfortran_transfer_array",
        Effect::Touch(&[writes(1, FortranArray)]),
    ),
    (
        "_gfortran_internal_pack",
        Effect::Touch(&[reads(0, FortranArrayWithGaps)]),
    ),
    (
        "_gfortran_internal_unpack _gfortran_arandom_r{4,8,10,16}",
        Effect::Touch(&[RESULT]),
    ),
    ("_gfortran_random_r4", Effect::Touch(&[writes(0, Fixed(4))])),
    ("_gfortran_random_r8", Effect::Touch(&[writes(0, Fixed(8))])),
    (
        "_gfortran_{sum,product,maxval,minval,norm2,reshape}_{i1,i2,i4,i8,i16,r4,r8,r10,r16} \
         _gfortran_{sum,product,reshape}_{c4,c8,c10,c16} \
         _gfortran_{maxloc,minloc}{0,1}_{4,8}_{i1,i2,i4,i8,i16,r4,r8,r10,r16} \
         _gfortran_{any,all}_l{1,2,4,8} _gfortran_count_{1,2,4,8}_l \
         _gfortran_{cshift0,cshift1,reshape}_{1,2,4,8,16} _gfortran_{reshape,spread}",
        Effect::Touch(&[RESULT, reads(1, FortranArray)]),
    ),
    (
        "_gfortran_matmul_{i1,i2,i4,i8,i16,r4,r8,r10,r16,c4,c8,c10,c16}",
        Effect::Touch(&[RESULT, reads(1, FortranArray), reads(2, FortranArray)]),
    ),
    (
        "_gfortran_compare_string",
        Effect::Touch(&[reads(1, Count(Arg(0))), reads(3, Count(Arg(2)))]),
    ),
    (
        "_gfortran_string_len_trim",
        Effect::Touch(&[reads(1, Count(Arg(0)))]),
    ),
    (
        "_gfortran_string_trim",
        Effect::Touch(&[reads(3, Count(Arg(2)))]),
    ),
];
