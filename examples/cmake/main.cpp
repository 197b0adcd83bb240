float* solve(bool waits);
extern "C" void print_cell(const float* field, int cell);

int main(int count, char**) { print_cell(solve(count > 1), 5); }
