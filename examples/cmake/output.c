#include <stdio.h>

void print_cell(const float* field, int cell) { printf("cell %d is at %g degrees\n", cell, field[cell]); }
