; ROCm 5's fence, from its `hip.bc`. C cannot give a fence a scope on the host. Scope 3 is the system, and orders below 4 only
; release or acquire.
define void @scabbard___atomic_work_item_fence(i32 %flags, i32 %order, i32 %scope) {
  %is_system = icmp eq i32 %scope, 3
  br i1 %is_system, label %system, label %device
system:
  fence seq_cst
  ret void
device:
  %is_one_way = icmp ult i32 %order, 4
  br i1 %is_one_way, label %one_way, label %both_ways
one_way:
  fence syncscope("agent") release
  ret void
both_ways:
  fence syncscope("agent") seq_cst
  ret void
}
