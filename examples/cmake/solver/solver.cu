float* new_field(int cells);

__global__ void warm(float* field) { field[threadIdx.x] = 20.0f + threadIdx.x; }

float* solve(bool waits) {
  float* field = new_field(64);
  warm<<<1, 64>>>(field);
  if (waits) cudaDeviceSynchronize();
  return field;
}
