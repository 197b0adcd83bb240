// Graphs' memory and conditional nodes, and the calls that inspect and change a graph.
// as: cuda
// expect: pairs
#include "rules.h"

cudaGraph_t new_graph() {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  return graph;
}

cudaGraphExec_t instantiated(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t replay;
  CHECK(cudaGraphInstantiate(&replay, graph, flags) == cudaSuccess);
  return replay;
}

template <class Body>
cudaGraphNode_t add_kernel(cudaGraph_t graph, cudaGraphNode_t after, Body body) {
  void* arguments[] = {&body};
  cudaKernelNodeParams kernel = {(void*)one<Body>, 1, 1, 0, arguments};
  cudaGraphNode_t node;
  CHECK(cudaGraphAddKernelNode(&node, graph, &after, after != nullptr, &kernel) == cudaSuccess);
  return node;
}

int* add_allocation(cudaGraph_t graph, cudaGraphNode_t* node) {
  cudaMemAllocNodeParams memory = {{cudaMemAllocationTypePinned}};
  memory.poolProps.location.type = cudaMemLocationTypeDevice;
  memory.bytesize = 64;
  CHECK(cudaGraphAddMemAllocNode(node, graph, nullptr, 0, &memory) == cudaSuccess);
  return (int*)memory.dptr;
}

cudaGraph_t* add_conditional(cudaGraph_t graph, cudaGraphNode_t after, cudaConditionalNodeParams conditional) {
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional = conditional;
  cudaGraphNode_t node;
  CHECK(cudaGraphAddNode(&node, graph, &after, nullptr, after != nullptr, &parameters) == cudaSuccess);
  return parameters.conditional.phGraph_out;
}

void free_node() {
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t allocate, release;
  int* scratch = add_allocation(graph, &allocate);
  cudaGraphAddMemFreeNode(&release, graph, &allocate, 1, scratch);                     //@free_node
  cudaGraphNode_t use = add_kernel(graph, allocate, [=] __device__ { *scratch = 1; });  //@free_node
  if (PICK(false, true)) cudaGraphAddDependencies(graph, &use, &release, nullptr, 1);
  cudaGraphExec_t replay = instantiated(graph);
  cudaGraphLaunch(replay, 0), cudaGraphLaunch(replay, 0);
  cudaGraphExecDestroy(replay), cudaGraphDestroy(graph);
}

void memory_outlives_its_graph() {
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t allocate;
  int* scratch = add_allocation(graph, &allocate);
  cudaGraphExec_t replay = instantiated(graph);
  cudaStream_t stream = new_stream();
  size_t used = 0;
  for (int round = 0; round < 2; round++) {
    CHECK(cudaGraphLaunch(replay, stream) == cudaSuccess);
    CHECK(cudaGraphLaunch(replay, stream) == cudaErrorInvalidValue && cudaGetLastError());
    cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used);
    CHECK(used == 64);
    cudaStreamSynchronize(stream);
    WRITE(stream, scratch);  //@memory_outlives_its_graph
    FIX(cudaStreamSynchronize(stream));
    CHECK(cudaFree(scratch) == cudaSuccess);  //@memory_outlives_its_graph
  }
  replay = instantiated(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  CHECK(cudaGraphLaunch(replay, stream) == cudaSuccess && cudaGraphLaunch(replay, stream) == cudaSuccess);
}

void conditional_node() {
  int* x = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphConditionalHandle handle;
  cudaGraphConditionalHandleCreate(&handle, graph);
  cudaGraphNode_t set = add_kernel(graph, nullptr, [=] __device__ { cudaGraphSetConditional(handle, x[0]); });  //@conditional_node
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional = {handle, cudaGraphCondTypeIf, 2};
  cudaGraphNode_t node;
  cudaGraphAddNode(&node, graph, &set, nullptr, PICK(0, 1), &parameters);  //@conditional_node
  add_kernel(parameters.conditional.phGraph_out[0], nullptr, [=] __device__ { x[1] += 1; });
  add_kernel(parameters.conditional.phGraph_out[1], nullptr, [=] __device__ { x[1] += 10; });
  cudaGraphExec_t replay = instantiated(graph);
  for (int value : {0, 5, 0}) x[0] = value, cudaGraphLaunch(replay, 0), cudaDeviceSynchronize();
  CHECK(x[1] == 21);
}

void conditional_body() {
  int* x = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphConditionalHandle again, which;
  cudaGraphConditionalHandleCreate(&again, graph, 1, cudaGraphCondAssignDefault);
  cudaGraphConditionalHandleCreate(&which, graph);
  cudaGraph_t loop = *add_conditional(graph, nullptr, {again, cudaGraphCondTypeWhile, 1});
  cudaGraphNode_t step = add_kernel(loop, nullptr, [=] __device__ {
    cudaGraphSetConditional(which, x[0] % 4);
    cudaGraphSetConditional(again, ++x[0] % 4 != 0);
  });
  cudaGraph_t* cases = add_conditional(loop, step, {which, cudaGraphCondTypeSwitch, 2});
  add_kernel(cases[0], nullptr, [=] __device__ { x[1] += 1; });
  add_kernel(cases[1], nullptr, [=] __device__ { x[2] = 7; });  //@conditional_body
  cudaGraphExec_t replay = instantiated(graph);
  cudaStream_t stream = new_stream();
  cudaGraphLaunch(replay, stream), cudaGraphLaunch(replay, stream);
  FIX(cudaStreamSynchronize(stream));
  CHECK(x[2] == 7);  //@conditional_body
  cudaStreamSynchronize(stream);
  CHECK(x[0] == 8 && x[1] == 2);
}

void capture_dependencies() {
  int* x = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = add_kernel(graph, nullptr, [=] __device__ { *x = 1; });  //@capture_dependencies
  cudaStream_t stream = new_stream();
  cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
  if (PICK(false, true)) cudaStreamUpdateCaptureDependencies(stream, &first, nullptr, 1, cudaStreamSetCaptureDependencies);
  READ(stream, x);  //@capture_dependencies
  CHECK(cudaStreamEndCapture(stream, nullptr) == cudaSuccess);
  cudaGraphLaunch(instantiated(graph), stream);
}

void external_event() {
  int* x = zeros();
  cudaStream_t stream = new_stream(), other = new_stream();
  cudaEvent_t event = new_event();
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  WRITE(stream, x);  //@external_event
  cudaEventRecordWithFlags(event, stream, PICK(cudaEventRecordDefault, cudaEventRecordExternal));
  cudaStreamEndCapture(stream, &graph);
  cudaGraphLaunch(instantiated(graph), stream);
  cudaStreamWaitEvent(other, event, 0);
  READ(other, x);  //@external_event
}

__global__ void add(int* x, int amount) { *x += amount; }

void questions_and_changes() {
  int *x = zeros(), amount = 1;
  void* arguments[] = {&x, &amount};
  cudaKernelNodeParams kernel = {(void*)add, 1, 1, 0, arguments}, found = {};
  cudaMemsetParams zero = {x, 0, 0, 4, 1, 1}, found_zero = {};
  cudaGraph_t graph = new_graph(), clone;
  cudaGraphNode_t clear, spare, work, copy, earlier[3], later[3], twin;
  cudaGraphAddMemsetNode(&clear, graph, nullptr, 0, &zero);
  cudaGraphAddEmptyNode(&spare, graph, &clear, 1);
  cudaGraphAddKernelNode(&work, graph, &clear, 1, &kernel);
  cudaGraphAddMemcpyNode1D(&copy, graph, &work, 1, x + 1, x, 4, cudaMemcpyDefault);
  cudaGraphDestroyNode(spare);

  size_t count = 3;
  cudaGraphNodeType type;
  cudaMemcpy3DParms found_copy;
  CHECK(cudaGraphGetEdges(graph, earlier, later, nullptr, &count) == cudaSuccess && count == 2);
  CHECK(earlier[0] == clear && later[0] == work && later[1] == copy && later[2] == nullptr);
  CHECK(cudaGraphGetRootNodes(graph, earlier, &count) == cudaSuccess && count == 1 && earlier[0] == clear);
  CHECK(cudaGraphNodeGetDependentNodes(work, later, nullptr, &count) == cudaSuccess && later[0] == copy);
  CHECK(cudaGraphNodeGetType(copy, &type) == cudaSuccess && type == cudaGraphNodeTypeMemcpy);
  CHECK(cudaGraphKernelNodeGetParams(work, &found) == cudaSuccess && found.func == add && *(int*)found.kernelParams[1] == 1);
  CHECK(cudaGraphMemsetNodeGetParams(clear, &found_zero) == cudaSuccess && found_zero.dst == x && found_zero.elementSize == 4);
  CHECK(cudaGraphMemcpyNodeGetParams(copy, &found_copy) == cudaSuccess && found_copy.dstPtr.ptr == x + 1 && found_copy.extent.width == 4);

  cudaGraphExec_t replay = instantiated(graph);
  auto result = [&] { return cudaGraphLaunch(replay, 0), cudaDeviceSynchronize(), x[1]; };
  CHECK(result() == 1);
  cudaGraphNodeSetEnabled(replay, clear, false);
  CHECK(result() == 2);
  cudaGraphClone(&clone, graph), cudaGraphNodeFindInClone(&twin, work, clone);
  amount = 5, cudaGraphKernelNodeSetParams(twin, &kernel);
  cudaGraphExecUpdateResultInfo update;
  CHECK(cudaGraphExecUpdate(replay, clone, &update) == cudaSuccess);
  cudaGraphNodeSetEnabled(replay, clear, true);
  CHECK(result() == 5);
  cudaGraphExecMemcpyNodeSetParams1D(replay, copy, x + 1, x + 2, 4, cudaMemcpyDefault);
  CHECK(result() == 0);
  cudaGraphAddEmptyNode(&spare, clone, nullptr, 0);
  CHECK(cudaGraphExecUpdate(replay, clone, &update) == cudaErrorGraphExecUpdateFailure && cudaGetLastError());
  CHECK(update.result == cudaGraphExecUpdateErrorTopologyChanged);
}

// The destructor follows the launch that was still using its data.
void user_objects() {
  int* x = zeros();
  cudaGraph_t graph = new_graph();
  cudaUserObject_t object;
  cudaUserObjectCreate(&object, x, [](void* data) { *(int*)data += 10; }, 1, cudaUserObjectNoDestructorSync);
  cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
  add_kernel(graph, nullptr, [=] __device__ { *x += 1; });
  cudaGraphExec_t replay = instantiated(graph);
  cudaGraphDestroy(graph);
  CHECK(*x == 0);
  cudaGraphLaunch(replay, 0), cudaGraphExecDestroy(replay);
  cudaDeviceSynchronize();
  CHECK(*x == 11);
}

int main() {
  return check(free_node, memory_outlives_its_graph, conditional_node, conditional_body, capture_dependencies, external_event,
               questions_and_changes, user_objects);
}
