__global__ void twice(float* values) { values[threadIdx.x] *= 2; }

void scale(float* values, int count) { twice<<<1, count>>>(values); }
