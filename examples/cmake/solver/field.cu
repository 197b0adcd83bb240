float* new_field(int cells) {
  float* field;
  cudaMallocManaged(&field, cells * sizeof(float));
  return field;
}
